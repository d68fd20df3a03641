#include "verify/kernel_checks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>

#include "gpu/layer_operands.hpp"
#include "served/kernel_sets.hpp"
#include "served/models.hpp"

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
      const std::string fault = whole.fault(operands);
      record(schedule,
             fmt::format("{} x {} with {}", weights.packed().n, weights.packed().k, name_of(plan.encoding)),
             fault.empty() ? sampled.fault(operands) : fault);
    }
  }

  /// Each schedule serves both projections.
  void run_layer(const LayerShape& shape, const Recipe& recipe, const Draw& draw,
                 const std::vector<Schedule>& schedules, int cpu_tokens) {
    LayerOperands layer(shape, recipe, weights_, draw.tokens, draw.top_k);
    const LayerRouting routing(draw);
    const GpuCheck whole = layer.gpu_check(routing);
    const LayerCpuCheck sampled(layer, routing, cpu_tokens);
    for (const Schedule& schedule : schedules) {
      layer.poison();
      LayerCall call = layer.call(routing);
      call.context.schedule = call.context.down_schedule = &schedule;
      launch_layer(call);
      const std::string fault = whole.fault(layer.out, layer.workspace);
      record(schedule,
             fmt::format("a layer of {} x {} with {} tokens", shape.hidden, shape.width, draw.tokens),
             fault.empty() ? sampled.fault(layer) : fault);
    }
  }

  Findings findings;

 private:
  void record(const Schedule& schedule, const std::string& place, const std::string& fault) {
    ++findings.checks;
    if (!fault.empty())
      findings.failures.push_back(fmt::format("{} on {}: {}", name_of(schedule), place, fault));
  }

  WeightCache weights_;
  Launcher launcher_;
};

// One K is split by stream-K and ends in a quarter of a step, if its groups allow; the other keeps its
// activations in place.
void check_small_shapes(Checker& checker, int format, const std::vector<Schedule>& schedules) {
  const Routing routing = routing_of_counts({0, 1, 9, 33, 70, 130, 0, 185});
  for (const int k : {Recipe{format}.whole_groups(2080), 256}) {
    const DeviceWeights weights(routing.experts, 520, k, kSeed, {format});
    for (const Encoding encoding : kEncodings)
      checker.run(weights, make_plan(routing, encoding), schedules, {});
  }
}

void check_own_shape(Checker& checker, const Problem& problem, const std::vector<Schedule>& schedules) {
  const DeviceWeights weights(problem.experts, problem.n, problem.k, kSeed, {problem.format});
  const int top_k = std::min(8, problem.experts);
  for (const int tokens : {2, 96 * problem.experts / top_k}) {
    const Routing routing =
        draw_routing({Traffic::kSkewed, tokens, top_k, problem.experts, problem.experts, kSeed});
    checker.run(weights, make_plan(routing, usual_encoding(problem.layout)), schedules, {2, 4});
  }
}

/// An entry does not say which projection it is, but gate_up's has down's beside it.
LayerShape layer_of(const Problem& problem, const std::vector<Entry>& entries) {
  const Problem down{CHORD_LAYOUT_LAYER, problem.experts, problem.k, problem.n / 2, problem.format};
  return LayerShape::of(problem, std::ranges::count(entries, down, &Entry::problem) == 0, /*gated=*/true);
}

/// A batch that the GEMMs sort for themselves, and one that the sort kernel takes. Half the routes are
/// remote.
void check_layer(Checker& checker, const LayerShape& shape, const Recipe& recipe,
                 const std::vector<Schedule>& schedules, int cpu_tokens) {
  const int top_k = std::min(8, shape.experts);
  for (const int tokens : {3, 192 * shape.experts / top_k})
    checker.run_layer(shape, recipe,
                      {Traffic::kSkewed, tokens, top_k, 2 * shape.experts, shape.experts, kSeed}, schedules,
                      cpu_tokens);
}

/// The entries are all of the recipe's format.
void check_one_format(Checker& checker, const std::vector<Entry>& entries, const Recipe& recipe, int arch,
                      std::ostream& progress) {
  std::vector<Schedule> all;
  std::map<Problem, std::vector<Schedule>> by_problem;
  std::map<LayerShape, std::vector<Schedule>> by_layer;
  for (const Entry& entry : entries) {
    const Schedule schedule = nearest_runnable(entry.schedule, entry.problem, arch);
    Problem longest = entry.problem;  // a short K leaves more room for stages than the small shapes do
    longest.k = CHORD_MAX_DIMENSION;
    add_once(all, nearest_runnable(schedule, longest, arch));
    add_once(entry.problem.layout == CHORD_LAYOUT_LAYER ? by_layer[layer_of(entry.problem, entries)]
                                                        : by_problem[entry.problem],
             schedule);
  }
  progress << fmt::format("small shapes in {}: {} schedules\n", kFormats.at(recipe.format).name, all.size());
  check_small_shapes(checker, recipe.format, all);
  for (const auto& [problem, schedules] : by_problem) {
    progress << fmt::format("{}: {} schedules\n", name_of(problem), schedules.size());
    check_own_shape(checker, problem, schedules);
  }
  if (!by_layer.empty())
    check_layer(checker, {6, recipe.whole_groups(1056), recipe.whole_groups(288)}, recipe, all, 16);
  for (const auto& [shape, schedules] : by_layer) {
    progress << fmt::format("layer of {} experts, {} x {}: {} schedules\n", shape.experts, shape.hidden,
                            shape.width, schedules.size());
    check_layer(checker, shape, recipe, schedules, 2);
  }
}

}  // namespace

Findings check_kernels(const std::vector<Entry>& entries, const chord_activation& activation, int arch,
                       std::ostream& progress, const Launcher& launcher) {
  std::map<int, std::vector<Entry>> by_format;
  for (const Entry& entry : entries) by_format[entry.problem.format].push_back(entry);
  Checker checker(launcher);
  for (const auto& [format, own] : by_format) {
    if (has_kernels(format)) {
      check_one_format(checker, own, Recipe::with_activation(format, activation), arch, progress);
    } else {
      checker.findings.warnings.push_back(fmt::format(
          "this build leaves out {}, so its {} entries did not run", described(format), own.size()));
    }
  }
  return checker.findings;
}

}  // namespace chord
