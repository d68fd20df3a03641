#include "bench/rounds.hpp"

#include <algorithm>

#include "gpu/nvml.hpp"

namespace chord {

std::vector<Timing> time_in_rounds(const std::vector<Contender>& contenders, double seconds) {
  constexpr int kRounds = 4;
  std::vector<Timing> timings(contenders.size());
  for (int round = 0; round < kRounds; ++round) {
    for (size_t turn = 0; turn < contenders.size(); ++turn) {
      const size_t i = round % 2 == 0 ? turn : contenders.size() - 1 - turn;
      const double us = contenders[i](seconds / kRounds);
      Timing& timing = timings[i];
      timing.us += us / kRounds;
      timing.least_us = round == 0 ? us : std::min(timing.least_us, us);
      timing.most_us = std::max(timing.most_us, us);
      if (round == kRounds - 1) timing.sm_mhz = read_clocks().mhz;
    }
  }
  return timings;
}

}  // namespace chord
