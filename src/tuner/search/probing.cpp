#include "search/probing.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "search/method.hpp"

namespace chord {
namespace {

struct Stretch {
  Schedule rival;
  RowRange range;
};

std::vector<Stretch> stretches_of(const Resolver& before, const Problem& problem, RowRange territory) {
  std::vector<Stretch> stretches;
  for (int64_t rows = territory.low; rows <= territory.high; ++rows) {
    for (const Schedule& rival : rivals_at(before, problem, rows)) {
      const auto open = std::ranges::find_if(
          stretches, [&](const Stretch& s) { return s.range.high == rows - 1 && s.rival == rival; });
      if (open == stretches.end()) {
        stretches.push_back({rival, {rows, rows}});
      } else {
        open->range.high = rows;
      }
    }
  }
  return stretches;
}

/// The stretch's ends, even steps between them, and both sides of where either schedule needs another tile
/// for each expert, which is where times jump.
std::set<int64_t> marks_of(const Stretch& stretch, const Schedule& winner, int experts, int64_t own) {
  const auto [low, high] = stretch.range;
  std::set<int64_t> marks{low, high, own};
  for (int step = -kProbesPerDoubling; step <= kProbesPerDoubling; ++step)
    marks.insert(std::llround(static_cast<double>(own) * std::exp2(1.0 * step / kProbesPerDoubling)));
  for (const int block_m : {winner.block_m, stretch.rival.block_m}) {
    for (int64_t tiles = 1; tiles <= kMostTilesWithCliffs; ++tiles)
      marks.insert({tiles * block_m * experts, tiles * block_m * experts + 1});
  }
  std::erase_if(marks, [&](int64_t rows) { return !stretch.range.holds(rows); });
  return marks;
}

/// A server has one kind of traffic, so a gain on another must not pay for a loss on it.
double mean_of_worst_traffic(const Times& ratios, const std::vector<Draw>& draws) {
  std::map<Traffic, Times> kinds;
  for (size_t i = 0; i < ratios.size(); ++i) kinds[draws.at(i).traffic].push_back(ratios[i]);
  double worst = 0;
  for (const auto& [traffic, own] : kinds) worst = std::max(worst, geometric_mean(own));
  return worst;
}

class Prober {
 public:
  Prober(Backend& backend, const Task& task, std::vector<Scenario>& loaded)
      : backend_(backend), task_(task), loaded_(loaded) {}

  /// Stops at the first loss on each side.
  Coverage walk(const Schedule& winner, const std::vector<Stretch>& stretches, RowRange territory) {
    const int64_t own = task_.search.rows();
    Coverage coverage{winner, territory, {}};
    std::set<std::tuple<int64_t, size_t, int>> stops;  // distance from own, duel, tokens
    for (const Stretch& stretch : stretches) {
      for (const int64_t mark : marks_of(stretch, winner, task_.search.problem.experts, own)) {
        for (const int tokens : task_.tokens_around(mark))
          stops.emplace(std::abs(task_.rows_of(tokens) - own), coverage.duels.size(), tokens);
      }
      coverage.duels.push_back({stretch.rival, {}});
    }
    RowRange open{0, INT64_MAX};
    for (const auto& [distance, index, tokens] : stops) {
      Duel& duel = coverage.duels[index];
      const int64_t rows = task_.rows_of(tokens);
      if (!open.holds(rows) || std::ranges::count(duel.probes, rows, &Probe::rows) != 0) continue;
      const Probe probe = race_at(tokens, winner, duel.rival);
      duel.probes.push_back(probe);
      if (tokens == 1) duel.probes.push_back({0, probe.mean, probe.worst});  // no batch is smaller
      if (!probe.won() && rows <= own) open.low = rows + 1;
      if (!probe.won() && rows >= own) open.high = rows - 1;
    }
    std::erase_if(coverage.duels, [](const Duel& duel) { return duel.probes.empty(); });
    for (Duel& duel : coverage.duels) std::ranges::sort(duel.probes, {}, &Probe::rows);
    return coverage;
  }

 private:
  Probe race_at(int tokens, const Schedule& winner, const Schedule& rival) {
    constexpr double kLoss = 99;
    backend_.load(loaded_.emplace_back(task_.probe(tokens)));
    const int64_t rows = task_.rows_of(tokens);
    try {
      const std::vector<Finalist> both = race(backend_, {winner, rival}, kProbeSeconds);
      Times ratios(both[0].us.size());
      std::ranges::transform(both[0].us, both[1].us, ratios.begin(), std::divides{});
      return {rows, as_stored(mean_of_worst_traffic(ratios, loaded_.back().draws)),
              as_stored(std::ranges::max(ratios))};
    } catch (const BackendLost&) {
      return {rows, kLoss, kLoss};
    }
  }

  Backend& backend_;
  const Task& task_;
  std::vector<Scenario>& loaded_;
};

}  // namespace

Coverage probe_coverage(Backend& backend, const Task& task, const SweepResult& result, const Resolver& before,
                        RowRange territory, std::vector<Scenario>& loaded) {
  const Problem& problem = task.search.problem;
  const std::vector<Stretch> all = stretches_of(before, problem, territory);
  Coverage coverage;
  for (const Finalist& finalist : standings(result)) {
    std::vector<Stretch> stretches = all;
    std::erase_if(stretches,
                  [&](const Stretch& s) { return !needs_beating(s.rival, finalist.schedule, result); });
    coverage = Prober(backend, task, loaded).walk(finalist.schedule, stretches, territory);
    const bool wins = !proven_range(coverage, result, before, problem, task.search.rows()).empty();
    if (wins || finalist.schedule == result.incumbent) break;
  }
  return coverage;
}

}  // namespace chord
