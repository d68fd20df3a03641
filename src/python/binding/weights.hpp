// Packed weights, from the tuple that stands for a PackedWeight.
#pragma once

#include <string_view>
#include <vector>

#include "tensor.hpp"

namespace chord::python {

/// By number.
const std::vector<chord_format>& formats();

/// Its number.
int format_named(std::string_view name);

/// `fields` is PackedWeight._fields. The result has neither experts nor memory.
chord_packed described(nb::handle fields);

/// The tensor among those fields.
inline nb::handle data_of(nb::handle fields) { return PyTuple_GetItem(nb::cast<nb::tuple>(fields).ptr(), 0); }

/// With their bytes in `packed`, which must have their size.
chord_packed weights_of(const Tensor& packed, nb::handle fields);

bool reorders_rows(const chord_packed& weights);

/// Of x in a GEMM, of its output, and of a checkpoint's scales. Scales of one byte come as their bits.
Dtype row_dtype(const chord_packed& weights);
Dtype output_dtype(const chord_packed& weights);
Dtype scale_dtype(const chord_packed& weights);

constexpr int output_columns(const chord_packed& weights) {
  return weights.gated != 0 ? weights.n / 2 : weights.n;
}

}  // namespace chord::python
