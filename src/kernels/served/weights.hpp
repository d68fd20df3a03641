// The kernel's parameters that follow from the weights alone.
#pragma once

#include "device/pipeline/params.hpp"
#include "formats/formats.hpp"

namespace chord {

constexpr int output_columns(const chord_packed& weights) {
  return weights.gated != 0 ? weights.n / 2 : weights.n;
}

constexpr RowType row_type(const chord_packed& weights) { return kFormats.at(weights.format).rows; }

constexpr bool reorders_rows(const chord_packed& weights) {
  return kFormats.at(weights.format).reorders_rows;
}

constexpr packed::Slice slice_of(const chord_packed& weights) {
  return slice_of(static_cast<int>(weights.format), weights.n, weights.k, weights.has_bias != 0);
}

inline void set_weights(GemmParams& p, const chord_packed& weights) {
  p.weights = static_cast<const uint8_t*>(weights.data);
  p.experts = weights.experts;
  p.k = weights.k;
  p.columns = output_columns(weights);
  p.extent = packed::Extent::of(weights.n, weights.k);
  p.slice = slice_of(weights);
  p.gated = weights.gated != 0;
  p.gate = Gate::of(weights.activation);
  p.squares = weights.activation.function == CHORD_FUNCTION_RELU2;
}

}  // namespace chord
