// The checks of a caller's activation.
#pragma once

#include "chord/chord.h"

namespace chord {

constexpr bool has_gate(const chord_activation& a) { return a.function != CHORD_FUNCTION_RELU2; }

/// SiLU(gate) * up, or where there is no gate, nothing.
constexpr bool is_plain(const chord_activation& a) {
  return a.function == CHORD_FUNCTION_SILU && a.limit == 0 && a.up_limit == 0 &&
         (a.alpha == 0 || a.alpha == 1) && a.offset == 0;
}

/// Its numbers, and that it fits values that come with a gate or without.
void check_activation(const chord_activation& activation, bool gated);

}  // namespace chord
