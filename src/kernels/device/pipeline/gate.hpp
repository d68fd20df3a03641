// Every gated activation as one formula, so that a kernel holds the code of only one.
//
//   g = min(gate, limit)      u = clamp(up, -limit, limit) + offset
//   out = squash(g) * squash(u) / (1 + 2^(linear * g + cubic * g^3))
//
// where squash(v) is v itself, or under SiTU bound * tanh(v / bound).
#pragma once

#include <cmath>

#include "chord/chord.h"

namespace chord {

constexpr float kLog2E = 1.4426950409F;

struct Gate {
  struct Bound {
    float size;
    float inverse;
  };

  float limit;
  float offset;
  float linear;
  float cubic;
  Bound gate_bound;
  Bound up_bound;
  bool squashes;

  static constexpr Gate of(const chord_activation& a) {
    Gate gate{INFINITY, 0, -kLog2E, 0, {}, {}, false};
    if (a.function == CHORD_FUNCTION_SITU) {
      gate.gate_bound = {a.limit, 1 / a.limit};
      gate.up_bound = {a.up_limit, 1 / a.up_limit};
      gate.squashes = true;
    } else if (a.function == CHORD_FUNCTION_GELU) {
      // (1 + tanh(v)) / 2 is the sigmoid of 2 v.
      constexpr float kRootOfTwoOverPi = 0.7978845608F;
      gate.linear *= 2 * kRootOfTwoOverPi;
      gate.cubic = gate.linear * 0.044715F;
    } else {
      if (a.limit != 0) gate.limit = a.limit;
      if (a.alpha != 0) gate.linear *= a.alpha;
      gate.offset = a.offset;
    }
    return gate;
  }
};

}  // namespace chord
