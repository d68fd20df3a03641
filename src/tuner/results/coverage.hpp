// The sizes for which a point may speak. A winner is raced against what ran before, outward from its own
// size, and its entry ends where it stops winning.
#pragma once

#include <vector>

#include "resolver/resolver.hpp"
#include "results/sweep_result.hpp"

namespace chord {

/// A point speaks for sizes within this factor of its own at most.
constexpr int kReach = 2;

/// A probe is lost if one draw loses more than this, and more than the mean gains.
constexpr double kMostLossOnADraw = 0.02;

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
  double mean = 0;   // geometric, over the draws of the kind of traffic that suits it least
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

/// What an entry at these rows would displace. The layer borrows indexed entries where it has none as good.
std::vector<Schedule> rivals_at(const Resolver& before, const Problem& problem, int64_t rows);

/// Nothing has to beat a schedule that gives wrong results or crashes.
bool needs_beating(const Schedule& rival, const Schedule& winner, const SweepResult& result);

/// The part of the coverage's range, around `rows`, at which its schedule is what `before` runs or has beaten
/// that. `before` need not be what the probes were raced against.
RowRange proven_range(const Coverage& coverage, const SweepResult& result, const Resolver& before,
                      const Problem& problem, int64_t rows);

}  // namespace chord
