#include "verify/kernel_checks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>

#include "gpu/checks.hpp"

namespace chord {
namespace {

constexpr uint64_t kSeed = 5;

struct Sample {
  size_t experts = SIZE_MAX;
  size_t rows_per_expert = SIZE_MAX;
};

void add_once(std::vector<Schedule>& schedules, const Schedule& schedule) {
  if (std::ranges::count(schedules, schedule) == 0) schedules.push_back(schedule);
}

class Checker {
 public:
  explicit Checker(Launcher launcher) : launcher_(std::move(launcher)) {}

  void run(const DeviceWeights& weights, const Plan& plan, const std::vector<Schedule>& schedules,
           Sample sample) {
    const DevicePlan device_plan(plan);
    Operands operands(weights, plan);
    const GpuCheck whole(operands, plan);
    const CpuCheck sampled(operands, plan, sample.experts, sample.rows_per_expert);
    for (const Schedule& schedule : schedules) {
      poison_output(operands);
      launcher_(operands, device_plan, schedule);
      std::string fault = whole.fault(operands);
      if (fault.empty()) fault = sampled.fault(operands);
      ++findings.checks;
      if (fault.empty()) continue;
      findings.failures.push_back(fmt::format("{} on {} x {} with {}: {}", name_of(schedule),
                                              weights.packed().n, weights.packed().k, name_of(plan.encoding),
                                              fault));
    }
  }

  Findings findings;

 private:
  Launcher launcher_;
};

// One K is split by stream-K and ends in a quarter of a step; the other keeps its activations in place.
void check_small_shapes(Checker& checker, const std::vector<Schedule>& schedules) {
  const Routing routing = routing_of_counts({0, 1, 9, 33, 70, 130, 0, 185});
  for (const int k : {2080, 256}) {
    const DeviceWeights weights(routing.experts, 520, k, kSeed);
    for (const Encoding encoding : kEncodings)
      checker.run(weights, make_plan(routing, encoding), schedules, {});
  }
}

void check_own_shape(Checker& checker, const Problem& problem, const std::vector<Schedule>& schedules) {
  const DeviceWeights weights(problem.experts, problem.n, problem.k, kSeed);
  const int top_k = std::min(8, problem.experts);
  for (const int tokens : {2, 96 * problem.experts / top_k}) {
    const Routing routing =
        draw_routing({Traffic::kSkewed, tokens, top_k, problem.experts, problem.experts, kSeed});
    checker.run(weights, make_plan(routing, usual_encoding(problem.layout)), schedules, {2, 4});
  }
}

}  // namespace

Findings check_kernels(const std::vector<Entry>& entries, int arch, std::ostream& progress,
                       const Launcher& launcher) {
  std::vector<Schedule> all;
  std::map<Problem, std::vector<Schedule>> by_problem;
  for (const Entry& entry : entries) {
    const Schedule schedule = nearest_runnable(entry.schedule, arch, entry.problem.experts);
    add_once(all, schedule);
    add_once(by_problem[entry.problem], schedule);
  }
  Checker checker(launcher);
  progress << fmt::format("small shapes: {} schedules\n", all.size());
  check_small_shapes(checker, all);
  for (const auto& [problem, schedules] : by_problem) {
    progress << fmt::format("{}: {} schedules\n", name_of(problem), schedules.size());
    check_own_shape(checker, problem, schedules);
  }
  return checker.findings;
}

}  // namespace chord
