#include "results/coverage.hpp"

#include <algorithm>
#include <cmath>

namespace chord {
namespace {

bool has_beaten(const Duel& duel, int64_t rows) {
  const auto next = std::ranges::lower_bound(duel.probes, rows, {}, &Probe::rows);
  if (next == duel.probes.end() || !next->won()) return false;
  return next->rows == rows || (next != duel.probes.begin() && std::prev(next)->won());
}

}  // namespace

bool Probe::won() const { return mean <= 1 && worst - 1 <= std::max(kMostLossOnADraw, 1 - mean); }

int64_t border_between(int64_t rows, int64_t other_rows) {
  return static_cast<int64_t>(std::sqrt(static_cast<double>(rows * other_rows)));
}

RowRange territory_of(int64_t rows, const std::vector<int64_t>& sizes) {
  constexpr int kOneTokensRows = 16;
  RowRange range{rows <= kOneTokensRows ? 0 : rows / kReach,
                 std::min<int64_t>(rows * kReach, CHORD_MAX_ROWS)};
  for (const int64_t size : sizes) {
    const int64_t border = border_between(rows, size);
    if (size < rows) range.low = std::max(range.low, border + 1);
    if (size > rows) range.high = std::min(range.high, border);
  }
  return range;
}

std::vector<Schedule> rivals_at(const Resolver& before, const Problem& problem, int64_t rows) {
  std::vector<Schedule> rivals{before.resolve(problem, rows).schedule};
  if (problem.layout != CHORD_LAYOUT_INDEXED) return rivals;
  const Problem layer = problem.in(CHORD_LAYOUT_LAYER);
  const Entry* entry = before.best_entry(layer, rows);
  if (entry != nullptr && entry->problem == layer && !before.is_exact(*entry) && entry->schedule != rivals[0])
    rivals.push_back(entry->schedule);
  return rivals;
}

bool needs_beating(const Schedule& rival, const Schedule& winner, const SweepResult& result) {
  const auto trial = std::ranges::find(result.trials, rival, &TrialResult::schedule);
  return rival != winner && (trial == result.trials.end() || trial->rejection.empty());
}

RowRange proven_range(const Coverage& coverage, const SweepResult& result, const Resolver& before,
                      const Problem& problem, int64_t rows) {
  const auto is_proven = [&](int64_t size) {
    return coverage.range.holds(size) &&
           std::ranges::all_of(rivals_at(before, problem, size), [&](const Schedule& rival) {
             return !needs_beating(rival, coverage.schedule, result) ||
                    std::ranges::any_of(coverage.duels, [&](const Duel& duel) {
                      return duel.rival == rival && has_beaten(duel, size);
                    });
           });
  };
  if (!is_proven(rows)) return {};
  RowRange range{rows, rows};
  while (is_proven(range.low - 1)) --range.low;
  while (is_proven(range.high + 1)) ++range.high;
  return range;
}

}  // namespace chord
