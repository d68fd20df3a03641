// The sizes for which a point may speak. A winner is raced against what ran before, outward from its own
// size, and its entry ends where it stops winning.
#pragma once

#include <vector>

#include "resolver/resolver.hpp"
#include "search/sweep.hpp"

namespace chord {

/// Both ends are included, so it is empty if `high` is less than `low`.
struct RowRange {
  int64_t low = 0;
  int64_t high = -1;

  [[nodiscard]] bool holds(int64_t rows) const { return low <= rows && rows <= high; }
  [[nodiscard]] bool empty() const { return high < low; }
};

/// A race of two schedules at one size. Both figures are the winner's time over the rival's.
struct Probe {
  int64_t rows = 0;
  double mean = 0;   // geometric, over the draws
  double worst = 0;  // of one draw

  [[nodiscard]] bool won() const;
};

/// The probes along one stretch of sizes at which `rival` ran, by ascending rows.
struct Duel {
  Schedule rival{};
  std::vector<Probe> probes;
};

struct Coverage {
  Schedule schedule{};  // one of the finalists
  RowRange range;
  std::vector<Duel> duels;
};

/// The last row of the lesser of two sizes: they meet at their geometric mean.
int64_t border_between(int64_t rows, int64_t other_rows);

/// The rows that are nearer to `rows` than to any of `sizes`, and within the reach of a point.
RowRange territory_of(int64_t rows, const std::vector<int64_t>& sizes);

/// Races the best finalist that wins at the task's own size along `territory`. `loaded` gets each scenario
/// that this loads. proven_range() then narrows the result's range.
Coverage probe_coverage(Backend& backend, const Task& task, const SweepResult& result, const Resolver& before,
                        RowRange territory, std::vector<Scenario>& loaded);

/// The part of the coverage's range, around `rows`, at which its schedule is what `before` runs or has beaten
/// that. `before` need not be what the probes were raced against.
RowRange proven_range(const Coverage& coverage, const SweepResult& result, const Resolver& before,
                      const Problem& problem, int64_t rows);

}  // namespace chord
