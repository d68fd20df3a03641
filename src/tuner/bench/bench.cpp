#include "bench/bench.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "resolver/heuristic.hpp"
#include "search/method.hpp"
#include "search/sweep.hpp"

namespace chord {
namespace {

std::string origin_of(const chord_resolution& resolution) {
  constexpr std::array kNames{"exact", "borrowed from ", "heuristic", "pinned"};
  return std::string(kNames.at(resolution.origin)) +
         (resolution.origin == CHORD_ORIGIN_BORROWED ? resolution.card : "");
}

template <class Part>
double sum_of(const std::vector<ProjectionResult>& projections, Part part) {
  double sum = 0;
  for (const ProjectionResult& projection : projections) sum += std::invoke(part, projection);
  return sum;
}

[[noreturn]] void fail(const Schedule& schedule, const Problem& problem, const std::string& rejection) {
  throw Error(CHORD_INTERNAL_ERROR,
              fmt::format("{} failed on {}: {}", name_of(schedule), name_of(problem), rejection));
}

}  // namespace

double CaseResult::gemms_us() const {
  return sum_of(projections, [](const ProjectionResult& p) { return p.time.us; });
}
double CaseResult::floor_us() const { return sum_of(projections, &ProjectionResult::floor_us); }

double CaseResult::untuned_us() const {
  if (layer) return layer->untuned ? layer->untuned->time.us : 0;
  return sum_of(projections, [](const ProjectionResult& p) { return p.untuned ? p.untuned->time.us : 0; });
}

double CaseResult::peer_us(size_t peer) const {
  return sum_of(projections, [&](const ProjectionResult& p) { return p.peers.at(peer).time.us; });
}

Bench::Bench(const BenchOptions& options, std::deque<Peer>& peers)
    : options_(options),
      peers_(&peers),
      report_{backend_.card(), backend_.tflops(RowType::kBf16), options.seconds, {}, {}} {
  for (const Peer& peer : peers) report_.peers.push_back({peer.kind(), peer.version()});
}

const CaseResult& Bench::run(const Profile& profile, const BenchCase& bench_case, const Draw& draw) {
  const bool layer = bench_case.layout == CHORD_LAYOUT_LAYER;
  CaseResult result{profile.name, bench_case, draw.traffic, draw.expected_rows(), {}};
  for (const Scenario& scenario : profile.projections(layer ? CHORD_LAYOUT_INDEXED : bench_case.layout, draw))
    result.projections.push_back(run(scenario, options_.untuned && !layer));
  if (layer) {
    const Schedules bare{result.projections[0].schedule, result.projections[1].schedule};
    const Recipe recipe = Recipe::with_activation(profile.format, profile.activation);
    result.layer = bench_layer(backend_, LayerShape::of(result.projections[0].problem, false, recipe.gated),
                               recipe, draw, bare, options_.schedule, options_.untuned, options_.seconds);
  }
  if (const RowType type = kFormats.at(profile.format).rows; type != RowType::kBf16)
    report_.other_tflops[type] = backend_.tflops(type);
  return report_.cases.emplace_back(std::move(result));
}

ProjectionResult Bench::run(const Scenario& scenario, bool with_untuned) {
  const Problem& problem = scenario.problem;
  backend_.load(scenario);
  const Operands& operands = backend_.gemm().operands();
  const GemmCall call = operands.gemm(timed_options(options_.schedule ? &*options_.schedule : nullptr));
  chord_resolution resolution{};
  check(chord_choose(problem.layout, &call.weights, scenario.rows(), &call.context, &resolution));
  const Schedule schedule = resolution.schedule;
  std::vector<Contender> contenders{checked(schedule, problem)};

  ProjectionResult result{scenario.projection(),
                          problem,
                          schedule,
                          origin_of(resolution),
                          work_of(backend_.gemm().plan().host(), call.weights),
                          {},
                          0,
                          {},
                          {}};
  result.floor_us = backend_.floors(options_.seconds / 4).front();
  for (Peer& peer : *peers_) {
    result.peers.push_back(peer.load(backend_.gemm(), scenario));
    contenders.emplace_back([&peer](double seconds) { return peer.sustained_us(seconds); });
  }
  const Schedule untuned = heuristic_schedule(problem, scenario.rows(), report_.card.arch, report_.card.sms);
  if (with_untuned && untuned != schedule) contenders.push_back(checked(untuned, problem));
  const std::vector<Timing> timings = time_in_rounds(contenders, options_.seconds);
  result.time = timings.front();
  if (with_untuned) result.untuned = {untuned, untuned == schedule ? timings.front() : timings.back()};
  for (size_t i = 0; i < peers_->size(); ++i) {
    result.peers[i].time = timings[i + 1];
    peers_->at(i).release();
  }
  if (options_.sweep) result.regret = regret_of(schedule, scenario);
  return result;
}

Contender Bench::checked(const Schedule& schedule, const Problem& problem) {
  if (const Trial trial = backend_.try_candidate(schedule); !trial.rejection.empty())
    fail(schedule, problem, trial.rejection);
  return [this, schedule](double seconds) {
    return backend_.timer().sustained_us([&] { backend_.gemm().run(0, schedule); }, seconds);
  };
}

Regret Bench::regret_of(const Schedule& chosen, const Scenario& scenario) {
  const Problem& problem = scenario.problem;
  std::vector<TrialResult> trials = try_whole_space(backend_, scenario, report_.card.arch);
  for (const TrialResult& trial : trials) {
    if (!trial.rejection.empty()) fail(trial.schedule, problem, trial.rejection);
  }
  std::erase_if(trials, [&](const TrialResult& trial) { return trial.schedule == chosen; });
  std::vector<Schedule> schedules = fastest(trials, kFinalists);
  schedules.push_back(chosen);
  const std::vector<Finalist> finalists = race(backend_, schedules, kFinalistSeconds);
  const Finalist best = ranked(finalists).front();
  return {best.schedule, finalists.back().us.front() / best.us.front()};
}

}  // namespace chord
