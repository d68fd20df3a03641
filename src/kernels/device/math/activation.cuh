// The activations, in FP32.
#pragma once

#include "device/pipeline/gate.hpp"
#include "ptx/arithmetic.cuh"

namespace chord {

/// A very negative gate gives 1 / infinity, and so zero.
CHORD_HOST_DEVICE float silu_mul(float gate, float up) {
  return gate * ptx::reciprocal(1 + ptx::power_of_two(gate * -kLog2E)) * up;
}

CHORD_HOST_DEVICE float apply_gate(const Gate& formula, float gate, float up) {
  gate = ptx::at_most(gate, formula.limit);
  up = ptx::at_least(ptx::at_most(up, formula.limit), -formula.limit) + formula.offset;
  const float sigmoid =
      ptx::reciprocal(1 + ptx::power_of_two(gate * fmaf(gate * formula.cubic, gate, formula.linear)));
  const auto squash = [&](float value, Gate::Bound bound) {
    return ptx::squash_if(formula.squashes, value, bound.size, bound.inverse);
  };
  return squash(gate, formula.gate_bound) * sigmoid * squash(up, formula.up_bound);
}

CHORD_HOST_DEVICE float relu_squared(float value) {
  value = ptx::at_least(value, 0);
  return value * value;
}

}  // namespace chord
