// Whether a card is fit to be timed.
#pragma once

#include <fmt/format.h>

#include <string>

namespace chord {

/// Read just after the card was busy.
struct Clocks {
  unsigned mhz = 0;
  unsigned max_mhz = 0;
  bool slowed = false;     // by heat or by a hardware signal; the ordinary power limit does not count
  unsigned processes = 0;  // on the GPU, the one that asks included
};

/// Empty for a healthy card, which the power limit takes down to about 60% of its top clock.
inline std::string throttle_warning(const Clocks& clocks) {
  if (!clocks.slowed && 2 * clocks.mhz >= clocks.max_mhz) return "";
  return fmt::format(
      "warning: the GPU is throttled, to {} of {} MHz; its times will not hold for a healthy card\n",
      clocks.mhz, clocks.max_mhz);
}

inline std::string sharing_warning(const Clocks& clocks, unsigned own_processes = 1) {
  return clocks.processes > own_processes
             ? "warning: another process is using the GPU, which disturbs the times\n"
             : "";
}

}  // namespace chord
