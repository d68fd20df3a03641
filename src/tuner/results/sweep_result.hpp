// What the search at one size found, and how its candidates rank.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "resolver/schedule.hpp"

namespace chord {

/// Microseconds for each draw of a scenario.
using Times = std::vector<double>;

struct TrialResult {
  Schedule schedule{};
  std::string rejection;
  double us = 0;  // the geometric mean over the draws
};

struct Finalist {
  Schedule schedule{};
  Times us;
};

struct SweepResult {
  std::vector<TrialResult> trials;
  std::vector<TrialResult> heat;
  std::vector<Finalist> finalists;  // on routing that the search did not see
  std::optional<Schedule> incumbent;
  double noise = 0;     // of the last race, as a fraction
  double floor_us = 0;  // the geometric mean over its draws; 0 if unknown
};

/// Rounded to four digits.
double as_stored(double value);

/// As benchmarks and reports hold it.
double in_hundredths(double value);

/// Every draw counts the same, however many of its routes were local.
double geometric_mean(const Times& us);

/// Fastest first; ties keep their order.
std::vector<Finalist> ranked(std::vector<Finalist> finalists);

/// The same, but the incumbent comes first unless it was beaten by more than the noise.
std::vector<Finalist> standings(const SweepResult& result);

/// The fastest `count` schedules that passed their check.
std::vector<Schedule> fastest(std::vector<TrialResult> trials, size_t count);

}  // namespace chord
