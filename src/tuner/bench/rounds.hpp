// Timing several things fairly on a card whose clock drifts.
#pragma once

#include <functional>
#include <vector>

namespace chord {

struct Timing {
  double us = 0;  // the mean of the rounds
  double least_us = 0;
  double most_us = 0;
  unsigned sm_mhz = 0;  // just after its last round; 0 if the driver does not say
};

/// Gives its mean time in microseconds, measured for about this many seconds.
using Contender = std::function<double(double seconds)>;

/// Each gets `seconds` in all, over four rounds. Every other round runs backwards, which cancels a steady
/// drift.
std::vector<Timing> time_in_rounds(const std::vector<Contender>& contenders, double seconds);

}  // namespace chord
