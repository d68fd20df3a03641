// Parts of a schedule that the environment fixes.
#pragma once

#include "resolver/schedule.hpp"

namespace chord {

/// Zero leaves a field free.
struct Pins {
  int block_m = 0;
  int block_n = 0;
  int stages = 0;
  int ctas_per_sm = 0;

  [[nodiscard]] bool any() const { return block_m != 0 || block_n != 0 || stages != 0 || ctas_per_sm != 0; }
};

/// The schedule closest to `wanted` that has the pinned values. Throws CHORD_INVALID_SETTING if none can run.
Schedule apply_pins(const Pins& pins, const Schedule& wanted, const Problem& problem, int arch,
                    bool keep_math);

}  // namespace chord
