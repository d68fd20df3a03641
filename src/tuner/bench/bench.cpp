#include "bench/bench.hpp"

#include <algorithm>

#include "api/error.hpp"
#include "search/method.hpp"
#include "search/sweep.hpp"

namespace chord {
namespace {

std::string origin_of(const chord_resolution& resolution) {
  constexpr std::array kNames{"exact", "borrowed from ", "heuristic", "pinned"};
  return std::string(kNames.at(resolution.origin)) +
         (resolution.origin == CHORD_ORIGIN_BORROWED ? resolution.card : "");
}

double sum_of(const std::vector<ProjectionResult>& projections, double ProjectionResult::*field) {
  double sum = 0;
  for (const ProjectionResult& projection : projections) sum += projection.*field;
  return sum;
}

[[noreturn]] void fail(const Schedule& schedule, const Problem& problem, const std::string& rejection) {
  throw Error(CHORD_INTERNAL_ERROR,
              fmt::format("{} failed on {}: {}", name_of(schedule), name_of(problem), rejection));
}

}  // namespace

double CaseResult::gemms_us() const { return sum_of(projections, &ProjectionResult::us); }
double CaseResult::floor_us() const { return sum_of(projections, &ProjectionResult::floor_us); }

double CaseResult::humming_us() const {
  double sum = 0;
  for (const ProjectionResult& projection : projections)
    sum += projection.humming ? projection.humming->us : 0;
  return sum;
}

Bench::Bench(const BenchOptions& options, Humming* humming)
    : options_(options),
      humming_(humming),
      report_{backend_.card(),
              backend_.tflops(),
              options.seconds,
              humming != nullptr ? humming->version() : "",
              {}} {}

const CaseResult& Bench::run(const Profile& profile, const BenchCase& bench_case, const Draw& draw) {
  const bool layer = bench_case.layout == CHORD_LAYOUT_LAYER;
  CaseResult result{profile.name, bench_case, draw.traffic, draw.expected_rows(), {}};
  for (const bool down : {false, true}) {
    result.projections.push_back(
        run({profile.problem(layer ? CHORD_LAYOUT_INDEXED : bench_case.layout, down), down, {draw}}));
  }
  if (layer) {
    const Schedules bare{result.projections[0].schedule, result.projections[1].schedule};
    result.layer = bench_layer(backend_, LayerShape::of(result.projections[0].problem, false), draw, bare,
                               options_.schedule, options_.seconds);
  }
  return report_.cases.emplace_back(std::move(result));
}

ProjectionResult Bench::run(const Scenario& scenario) {
  const Problem& problem = scenario.problem;
  backend_.load(scenario);
  const Operands& operands = backend_.gemm().operands();
  const chord_options options = timed_options(options_.schedule ? &*options_.schedule : nullptr);
  chord_resolution resolution{};
  check(chord_resolve(problem.layout, &operands.weights->packed(), scenario.rows(), &options, &resolution));
  const Schedule schedule = resolution.schedule;
  if (const Trial trial = backend_.try_candidate(schedule); !trial.rejection.empty())
    fail(schedule, problem, trial.rejection);

  ProjectionResult result{scenario.projection(),
                          problem,
                          schedule,
                          origin_of(resolution),
                          work_of(backend_.gemm().plan().host(), problem.n, problem.k),
                          0,
                          0,
                          {},
                          {}};
  result.floor_us = backend_.floors(options_.seconds / 4).front();
  const Call call = [&] { backend_.gemm().run(0, schedule); };
  if (humming_ != nullptr) {
    compare(call, scenario, result);
  } else {
    result.us = backend_.timer().sustained_us(call, options_.seconds);
  }
  if (options_.sweep) result.regret = regret_of(schedule, scenario);
  return result;
}

void Bench::compare(const Call& call, const Scenario& scenario, ProjectionResult& result) {
  constexpr int kRounds = 4;
  PeerResult& humming = result.humming.emplace(humming_->load(backend_.gemm(), scenario));
  const double seconds = options_.seconds / kRounds;
  for (int round = 0; round < kRounds; ++round) {
    const bool humming_first = round % 2 == 0;  // cancels a steady drift
    if (humming_first) humming.us += humming_->sustained_us(seconds) / kRounds;
    result.us += backend_.timer().sustained_us(call, seconds) / kRounds;
    if (!humming_first) humming.us += humming_->sustained_us(seconds) / kRounds;
  }
  humming_->release();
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
