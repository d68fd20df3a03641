#include "search/tasks.hpp"

#include <algorithm>
#include <cmath>

#include "search/method.hpp"
#include "search/space.hpp"

namespace chord {
namespace {

/// A range ends at the geometric mean of two sizes. With no neighbour on that side, it is the size itself.
int tokens_at(const std::vector<int>& sizes, size_t i, Place place) {
  const double own = sizes[i];
  if (place == Place::kLowEnd && i > 0)
    return static_cast<int>(std::ceil(std::max(own / kReach, std::sqrt(own * sizes[i - 1]))));
  if (place == Place::kHighEnd && i + 1 < sizes.size())
    return static_cast<int>(std::min(own * kReach, std::sqrt(own * sizes[i + 1])));
  return sizes[i];
}

std::vector<Draw> draws_at(const Profile& profile, const Trace* trace, size_t i, bool unseen) {
  const std::vector<int> sizes = profile.sizes();
  const bool captured = i < profile.capture_sizes.size();  // no batch falls between two of those
  const int64_t rows_per_expert = int64_t{sizes[i]} * profile.top_k / profile.experts;
  std::vector<Draw> draws;
  for (int repeat = 0; repeat < (rows_per_expert < kFewRowsPerExpert ? 2 : 1); ++repeat) {
    for (const auto& [traffic, place] : kTuningDraws) {
      const Draw draw = profile.draw(traffic, tokens_at(sizes, i, captured ? Place::kOwnSize : place),
                                     first_tuning_seed(sizes[i], unseen) + draws.size());
      draws.push_back(trace != nullptr ? trace->sample(draw) : draw);
    }
  }
  return draws;
}

}  // namespace

int64_t Task::rows_of(int tokens) const {
  const Draw& like = search.draws.front();
  return Draw{like.traffic, tokens, like.top_k, like.total_experts, like.local_experts}.expected_rows();
}

std::array<int, 2> Task::tokens_around(int64_t rows) const {
  const Draw& like = search.draws.front();
  const int below =
      std::max(1, static_cast<int>(rows * like.total_experts / (int64_t{like.top_k} * like.local_experts)));
  return {below, rows_of(below) < rows ? below + 1 : below};
}

Scenario Task::probe(int tokens) const {
  constexpr uint64_t kPastOtherSeeds = uint64_t{1} << 32;
  const Draw& like = search.draws.front();
  Scenario scenario{search.problem, search.down, {}, search.activation};
  for (int i = 0; i < kProbeDraws; ++i) {
    // Neighbouring points probe the same sizes, and each needs a journal file of its own.
    const Draw draw{i % 2 == 0 ? Traffic::kUniform : Traffic::kSkewed,
                    tokens,
                    like.top_k,
                    like.total_experts,
                    like.local_experts,
                    like.seed * kPastOtherSeeds + uint64_t{kProbeDraws} * tokens + i};
    scenario.draws.push_back(trace != nullptr ? trace->sample(draw) : draw);
  }
  return scenario;
}

std::vector<Task> tuning_tasks(const Profile& profile, const Trace* trace) {
  std::vector<Task> sizes;
  for (size_t i = 0; i < profile.sizes().size(); ++i) {
    Task task{{{}, false, draws_at(profile, trace, i, false)},
              {{}, false, draws_at(profile, trace, i, true)},
              trace};
    if (!sizes.empty() && sizes.back().search.rows() == task.search.rows()) sizes.pop_back();
    sizes.push_back(std::move(task));
  }
  std::vector<Task> tasks;
  for (const chord_layout layout : profile.layouts) {
    for (const bool down : {false, true}) {
      for (Task task : sizes) {
        task.search.problem = task.unseen.problem = profile.problem(layout, down);
        task.search.down = task.unseen.down = down;
        if (layout == CHORD_LAYOUT_LAYER)
          task.search.activation = task.unseen.activation = profile.activation;
        task.search.check_size();
        tasks.push_back(std::move(task));
      }
    }
  }
  return tasks;
}

double expected_seconds(const Task& task, int arch) {
  constexpr double kFlopsPerSecond = 5e14;
  constexpr double kWeightsPerSecond = 7e12;
  constexpr double kReferenceCalls = 60;  // drawing the routing and computing the reference
  constexpr double kUsualProbes = 4;
  const Scenario& scenario = task.search;
  const Problem& p = scenario.problem;
  const auto rows = static_cast<double>(scenario.rows());
  double weights = static_cast<double>(p.n) * p.k;
  if (p.layout == CHORD_LAYOUT_LAYER) weights *= scenario.down ? 3 : 1.5;
  const double call =
      weights * (std::min<double>(rows, p.experts) / kWeightsPerSecond + 2 * rows / kFlopsPerSecond);
  const auto trials = static_cast<double>(first_candidates(p, scenario.rows(), arch).size() + 3 * kRefined);
  return trials * (kTrialSeconds + static_cast<double>(scenario.draws.size() + 2) * call) +
         kReferenceCalls * call + kHeatSize * kHeatSeconds + (kFinalists + 1) * kFinalistSeconds +
         kUsualProbes * std::max(2 * kProbeSeconds, 6 * kProbeDraws * call);
}

}  // namespace chord
