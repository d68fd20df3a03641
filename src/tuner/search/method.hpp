// The constants of the tuning method.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "workload/routing.hpp"

namespace chord {

/// The last draw is the one that candidates are checked on: skew gives it the most tile widths.
inline constexpr std::array kTuningTraffic{Traffic::kUniform, Traffic::kUniform, Traffic::kSkewed,
                                           Traffic::kSkewed};

/// A size's draws use consecutive seeds from this one.
constexpr uint64_t first_tuning_seed(int tokens) { return 1000 + kTuningTraffic.size() * tokens; }

constexpr double kTrialSeconds = 0.002;
constexpr size_t kRefined = 3;  // the best candidates, whose variations are tried too
constexpr size_t kFinalists = 4;
constexpr double kFinalistSeconds = 0.1;
constexpr int kRaceTurns = 10;

}  // namespace chord
