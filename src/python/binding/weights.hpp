// Packed weights, from the arguments that stand for a PackedWeight.
#pragma once

#include "tensor.hpp"

namespace chord::python {

/// Weights with no memory. `traits` is PackedWeight._traits.
chord_packed described(int experts, int n, int k, bool gated, nb::handle traits);

/// Those whose bytes are in `packed`, which must have their size.
chord_packed weights_of(const Tensor& packed, int n, int k, bool gated, nb::handle traits);

constexpr int output_columns(const chord_packed& weights) {
  return weights.gated != 0 ? weights.n / 2 : weights.n;
}

}  // namespace chord::python
