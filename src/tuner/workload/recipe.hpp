// All that sets weights apart, beside their shape and their values.
#pragma once

#include <tuple>

#include "api/activation.hpp"
#include "formats/formats.hpp"

namespace chord {

// The references decode each format on their own.
constexpr int kInt4 = find_format("int4", "bf16");
constexpr int kMxfp4 = find_format("mxfp4", "bf16");
constexpr int kNvfp4 = find_format("nvfp4", "bf16");
static_assert(kFormatCount == 3,
              "a new format needs a decoder in workload/reference.cpp and in gpu/decode.cuh");

struct Recipe {
  int format = kInt4;
  bool gated = false;
  chord_activation activation{};
  bool has_bias = false;
  bool interleaved = false;

  /// Of a layer's first projection.
  static Recipe with_activation(int format, const chord_activation& activation) {
    return {format, has_gate(activation), activation};
  }

  /// With no activation, as a layer's second projection is.
  [[nodiscard]] Recipe bare() const { return {format, false, {}, has_bias}; }

  /// Weights that share a scale: the fewest that the format takes.
  [[nodiscard]] int group_size() const { return kFormats.at(format).group_sizes[0]; }

  /// A packed weight of this kind, with no memory yet.
  [[nodiscard]] chord_packed packed(int experts, int n, int k) const {
    return {sizeof(chord_packed), nullptr, 0,          experts,         n, k,
            gated ? 1 : 0,        format,  activation, has_bias ? 1 : 0};
  }

  [[nodiscard]] auto key() const {
    const auto [function, limit, up_limit, alpha, offset] = activation;
    return std::tuple(format, gated, function, limit, up_limit, alpha, offset, has_bias, interleaved);
  }
};

}  // namespace chord
