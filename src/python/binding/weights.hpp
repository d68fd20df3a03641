// Packed weights, from the arguments that stand for a PackedWeight.
#pragma once

#include <string_view>

#include "tensor.hpp"

namespace chord::python {

/// Weights with no memory. `traits` is PackedWeight._traits.
chord_packed described(int experts, int n, int k, bool gated, nb::handle traits);

bool is_fp4(const chord_packed& weights);

/// Those whose bytes are in `packed`, which must have their size.
chord_packed weights_of(const Tensor& packed, int n, int k, bool gated, nb::handle traits);

/// The number of the format with this name, or one past the last.
int format_named(std::string_view name);

/// Of x in a GEMM, of its output, and of a checkpoint's scales.
Dtype row_dtype(const chord_packed& weights);
Dtype output_dtype(const chord_packed& weights);
Dtype scale_dtype(const chord_packed& weights);

constexpr int output_columns(const chord_packed& weights) {
  return weights.gated != 0 ? weights.n / 2 : weights.n;
}

}  // namespace chord::python
