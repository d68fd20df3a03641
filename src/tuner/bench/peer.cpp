#include "bench/peer.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <system_error>

#include "base/error.hpp"
#include "search/backend.hpp"

namespace chord {
namespace {

constexpr std::chrono::minutes kPatience(30);  // for compiling
constexpr double kChoiceSeconds = 0.05;

Message shared(const DeviceBuffer& buffer) {
  const DeviceBuffer::Export exported = buffer.share();
  return {{"handle", exported.handle}, {"offset", exported.offset}, {"size", buffer.bytes()}};
}

Message routing_of(const Plan& plan) {
  if (plan.encoding != Encoding::kSortedIds) return {{"expert_layout", plan.bounds}};
  return {{"sorted_ids", plan.sorted_ids},
          {"expert_ids", plan.labels},
          {"num_tokens_padded", Message::array({plan.num_tokens_padded})}};
}

/// chord's tolerance in FP8 already allows for coarse sums. But each library has its own way to round INT4
/// to E4M3, and so differs by up to a twentieth of a row's RMS, or six times that at worst.
double allowed_error(const Recipe& recipe) {
  if (recipe.coding().in_e4m3) return 12;
  return recipe.has_fp8_rows() ? 2 : Peer::kToleranceFactor;
}

/// As `Call` in peers/peer.py.
Message call_of(const Scenario& scenario) {
  const Problem& problem = scenario.problem;
  const Draw& draw = scenario.draws.front();
  const Plan plan = scenario.plan(draw);
  return {{"layout", name_of(problem.layout)},
          {"weights", kFormats.at(problem.format).weights},
          {"activations", kFormats.at(problem.format).activations()},
          {"group", Recipe{problem.format}.group_size()},
          {"experts", problem.experts},
          {"n", problem.n},
          {"k", problem.k},
          {"rows_per_input", plan.top_k},
          {"tokens", draw.tokens},
          {"top_k", draw.top_k},
          {"total_experts", draw.total_experts},
          {"expected_rows", scenario.rows()},
          {"local_rows", plan.output_rows() - std::ranges::count(plan.expert_of_row, -1)},
          {"output_rows", plan.output_rows()}};
}

}  // namespace

const PeerKind& peer_named(const std::string& name) {
  const auto* kind = std::ranges::find(kPeers, name, &PeerKind::name);
  if (kind != kPeers.end()) return *kind;
  std::array<const char*, kPeers.size()> names{};
  std::ranges::transform(kPeers, names.begin(), &PeerKind::name);
  refuse("'{}' is not a library that chord compares with: use {}", name, fmt::join(names, ", "));
}

Peer::Peer(const PeerKind& kind, const std::vector<std::string>& command) : kind_(&kind) {
  try {
    child_.emplace(command);
  } catch (const std::system_error& error) {
    fail(error.what());
  }
  version_ = ask("version");
}

void Peer::fail(const std::string& reason) const {
  throw Error(CHORD_UNSUPPORTED_DEVICE,
              fmt::format("cannot compare with {}: {}\nInstall it with: pip install {}"
                          "\nIf it is in another environment, give that one's --python.",
                          kind_->title, reason, kind_->package));
}

Message Peer::ask(const std::string& request, Message arguments) {
  arguments["request"] = request;
  try {
    const Message reply = child_.value().ask(arguments, kPatience);
    if (reply.contains("error")) fail(reply["error"]);
    return reply["result"];
  } catch (const BackendLost& lost) {
    fail(lost.what());
  }
}

void Peer::prepare(const std::vector<Scenario>& scenarios) {
  std::vector<Message> calls(scenarios.size());
  std::ranges::transform(scenarios, calls.begin(), call_of);
  ask("prepare", {{"calls", calls}});
}

PeerResult Peer::load(GemmRig& rig, const Scenario& scenario) {
  const Operands& operands = rig.operands();
  const DeviceWeights& weights = *operands.weights;
  Message buffers{{"words", shared(weights.words)},
                  {"scales", shared(weights.scales)},
                  {"x", shared(weights.recipe().has_fp8_rows() ? operands.fp8_x : operands.x)},
                  {"out", shared(operands.out)}};
  if (weights.global_scale.bytes() > 0) buffers["global_scale"] = shared(weights.global_scale);
  if (weights.zeros.bytes() > 0) buffers["zeros"] = shared(weights.zeros);
  if (operands.x_scale.bytes() > 0) buffers["x_scale"] = shared(operands.x_scale);
  const std::vector<Message> choices = ask("load", {{"call", call_of(scenario)}, {"buffers", buffers}});
  std::vector<double> us(choices.size());
  for (size_t i = 0; choices.size() > 1 && i < choices.size(); ++i) {
    run(rig, scenario, choices[i]);
    us[i] = sustained_us(kChoiceSeconds);
  }
  return run(rig, scenario, choices.at(std::ranges::min_element(us) - us.begin()));
}

PeerResult Peer::run(GemmRig& rig, const Scenario& scenario, const Message& choice) {
  const Plan plan = scenario.plan(scenario.draws.front(), choice.at("block"));
  const double error = rig.worst_error([&] {
    ask("run", {{"choice", choice}, {"routing", routing_of(plan)}});
  });
  if (!(error <= allowed_error(rig.operands().weights->recipe()))) {
    fail(fmt::format("its output for {} at {} rows is off by {:.3g} times chord's tolerance",
                     name_of(scenario.problem), scenario.rows(), error));
  }
  return {choice.at("name"), choice.at("hint"), error, {}};
}

double Peer::sustained_us(double seconds) {
  return Timer::sustained_us(
      [&](int laps) -> double {
        return ask("time", {{"laps", laps}, {"flush_bytes", Timer::kFlushBytes}});
      },
      seconds);
}

void Peer::release() { ask("release"); }

}  // namespace chord
