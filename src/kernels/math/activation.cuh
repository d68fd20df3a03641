// The gated activation, in FP32.
#pragma once

#include "ptx/shared.cuh"

namespace chord {

/// The .ftz forms are one instruction each. A very negative gate gives 1 / infinity, and so zero.
CHORD_DEVICE float silu_mul(float gate, float up) {
  constexpr float kLog2E = 1.4426950409F;
  float exponential, sigmoid;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(exponential) : "f"(gate * -kLog2E));
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(sigmoid) : "f"(1 + exponential));
  return gate * sigmoid * up;
}

}  // namespace chord
