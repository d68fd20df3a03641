// The constants of the tuning method.
#pragma once

#include <fmt/format.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "results/coverage.hpp"
#include "workload/routing.hpp"

namespace chord {

/// An entry serves a range of sizes, and a schedule that just fits one size can fall off a cliff at the next.
enum class Place { kOwnSize, kLowEnd, kHighEnd };

struct TuningDraw {
  Traffic traffic;
  Place place;
};

/// The first draw gives the point its size. Candidates are checked on the last: skew gives the most tile
/// widths.
inline constexpr std::array<TuningDraw, 6> kTuningDraws{{{Traffic::kUniform, Place::kOwnSize},
                                                         {Traffic::kUniform, Place::kLowEnd},
                                                         {Traffic::kUniform, Place::kHighEnd},
                                                         {Traffic::kSkewed, Place::kLowEnd},
                                                         {Traffic::kSkewed, Place::kHighEnd},
                                                         {Traffic::kSkewed, Place::kOwnSize}}};

/// Below this many rows per expert, the luck of a draw decides how many waves its tiles take, and calls are
/// short. The draws are then made twice.
constexpr int kFewRowsPerExpert = 64;

/// A size's draws use consecutive seeds from this one. The last race has seeds that the search did not see.
constexpr uint64_t first_tuning_seed(int tokens, bool unseen) {
  return 1000 + 2 * kTuningDraws.size() * (2 * tokens + (unseen ? 1 : 0));
}

constexpr double kTrialSeconds = 0.002;
constexpr size_t kHeatSize = 8;
constexpr double kHeatSeconds = 0.015;
constexpr size_t kRefined = 3;  // the best of the heat, whose variations are tried too
constexpr size_t kFinalists = 4;
constexpr double kFinalistSeconds = 0.08;
constexpr int kRaceTurns = 10;
constexpr double kFloorSeconds = 0.01;

/// An entry's range is probed at sizes about 9% apart, and where an expert's rows just fill up to this many
/// tiles.
constexpr int kProbesPerDoubling = 8;
constexpr int kMostTilesWithCliffs = 8;
constexpr int kProbeDraws = 6;
constexpr double kProbeSeconds = 0.015;

/// No range is probed past this size, unless its own is larger: the buffers would take too much memory.
constexpr int kMostProbeTokens = 32768;

/// No finalist replaces the incumbent for a smaller gain, however quiet the race.
constexpr double kLeastNoise = 0.005;

/// A journal's results serve only the same method. Raise the number with any change to how a call is checked
/// or timed.
inline std::string method_name() { return fmt::format("1 {} {}", kTrialSeconds, kRaceTurns); }

}  // namespace chord
