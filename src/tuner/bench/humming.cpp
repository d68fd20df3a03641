#include "bench/humming.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <system_error>

#include "api/error.hpp"
#include "search/backend.hpp"

namespace chord {
namespace {

constexpr std::chrono::minutes kPatience(10);  // Humming compiles each kernel at its first use
constexpr double kHintSeconds = 0.05;

[[noreturn]] void fail(const std::string& reason) {
  throw Error(
      CHORD_UNSUPPORTED_DEVICE,
      fmt::format("cannot compare with Humming: {}\nInstall it with: pip install 'humming-kernels[cu13]'"
                  "\nIf it is in another environment, give that one's --python.",
                  reason));
}

Message shared(const DeviceBuffer& buffer) {
  const DeviceBuffer::Export exported = buffer.share();
  return {{"handle", exported.handle}, {"offset", exported.offset}, {"size", buffer.bytes()}};
}

/// A tuning row is [low, high, schedule], and covers low < rows <= high.
Message schedule_for(const Message& tuning_rows, int64_t rows) {
  for (const Message& row : tuning_rows) {
    if (row.at(0) < rows && rows <= row.at(1)) return row.at(2);
  }
  fail(fmt::format("it has no schedule for {} rows", rows));
}

Message routing_of(const Plan& plan) {
  if (plan.encoding != Encoding::kSortedIds) return {{"expert_layout", plan.bounds}};
  return {{"sorted_ids", plan.sorted_ids},
          {"expert_ids", plan.labels},
          {"num_tokens_padded", Message::array({plan.num_tokens_padded})}};
}

std::string describe(const Message& schedule) {
  return fmt::format("{} block {} warp {} stages {} ctas {}{}", schedule.value("mma_type", "mma"),
                     fmt::join(schedule.at("block_shape").get<std::vector<int>>(), "x"),
                     fmt::join(schedule.at("warp_shape").get<std::vector<int>>(), "x"),
                     schedule.value("num_stages", 0), schedule.value("num_ctas_per_sm", 1),
                     schedule.value("use_stream_k", false) ? " stream-K" : "");
}

}  // namespace

Humming::Humming(const std::vector<std::string>& command) {
  try {
    child_.emplace(command);
  } catch (const std::system_error& error) {
    fail(error.what());
  }
  version_ = ask("version");
}

Message Humming::ask(const std::string& request, Message arguments) {
  arguments["request"] = request;
  try {
    const Message reply = child_.value().ask(arguments, kPatience);
    if (reply.contains("error")) fail(reply["error"]);
    return reply["result"];
  } catch (const BackendLost& lost) {
    fail(lost.what());
  }
}

PeerResult Humming::load(GemmRig& rig, const Scenario& scenario) {
  const Problem& problem = scenario.problem;
  const Operands& operands = rig.operands();
  const Message tuning_rows = ask("load", {{"layout", name_of(problem.layout)},
                                           {"experts", problem.experts},
                                           {"n", problem.n},
                                           {"k", problem.k},
                                           {"buffers",
                                            {{"words", shared(operands.weights->words)},
                                             {"scales", shared(operands.weights->scales)},
                                             {"x", shared(operands.x)},
                                             {"out", shared(operands.out)}}}});

  // vLLM's estimate, the true count, and Humming's own default.
  const Plan& plan = rig.plan().host();
  const int64_t local_rows = plan.output_rows() - std::ranges::count(plan.expert_of_row, -1);
  std::map<Message, int64_t> hints;
  for (const int64_t hint : {scenario.rows(), local_rows, plan.output_rows()})
    hints.emplace(schedule_for(tuning_rows, hint), hint);

  auto best = hints.begin();
  if (hints.size() > 1) {
    std::vector<double> us;
    for (const auto& [schedule, hint] : hints) {
      run(rig, scenario, schedule, hint);
      us.push_back(sustained_us(kHintSeconds));
    }
    std::advance(best, std::ranges::min_element(us) - us.begin());
  }
  return run(rig, scenario, best->first, best->second);
}

PeerResult Humming::run(GemmRig& rig, const Scenario& scenario, const Message& schedule, int64_t hint) {
  const Plan plan = scenario.plan(scenario.draws.front(), schedule.at("block_shape").at(0));
  const double error = rig.worst_error([&] {
    ask("run",
        {{"schedule", schedule}, {"hint", hint}, {"top_k", plan.top_k}, {"routing", routing_of(plan)}});
  });
  if (!(error <= kToleranceFactor)) {
    fail(fmt::format("its output for {} at {} rows is off by {:.3g} times chord's tolerance",
                     name_of(scenario.problem), scenario.rows(), error));
  }
  return {describe(schedule), hint, error, 0};
}

double Humming::sustained_us(double seconds) {
  return Timer::sustained_us(
      [&](int laps) -> double {
        return ask("time", {{"laps", laps}, {"flush_bytes", Timer::kFlushBytes}});
      },
      seconds);
}

void Humming::release() { ask("release"); }

}  // namespace chord
