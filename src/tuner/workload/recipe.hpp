// All that sets weights apart, beside their shape and their values.
#pragma once

#include <stdexcept>
#include <tuple>

#include "formats/formats.hpp"
#include "served/activation.hpp"

namespace chord {

constexpr int kInt4 = find_format("int4", "bf16");
constexpr int kMxfp4 = find_format("mxfp4", "bf16");
constexpr int kNvfp4 = find_format("nvfp4", "bf16");

/// How a checkpoint's codes stand for weights. The references decode each kind on their own.
struct Coding {
  enum class Kind { kIntegers, kE8m0Scales, kE4m3Scales };  // the last two scale E2M1 codes

  Kind kind;
  int group_size;        // the fewest that the format takes
  RowType type;          // of an integer's scale and of its value, and of a GEMM's output
  bool in_e4m3 = false;  // an integer's value is rounded to four significant bits instead

  static constexpr Coding of(const FormatInfo& format) {
    const std::string_view weights = format.weights;
    if (weights.substr(0, 4) == "int4")
      return {Kind::kIntegers, format.group_sizes[0], output_type(format.rows), format.rows == RowType::kFp8};
    if (weights != "mxfp4" && weights != "nvfp4")
      throw std::logic_error("new weights need a decoder in reference/reference.cpp and in gpu/decode.cuh");
    return {weights == "mxfp4" ? Kind::kE8m0Scales : Kind::kE4m3Scales, format.group_sizes[0],
            output_type(format.rows)};
  }
};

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

  [[nodiscard]] Coding coding() const { return Coding::of(kFormats.at(format)); }
  [[nodiscard]] int group_size() const { return coding().group_size; }
  [[nodiscard]] bool has_fp8_rows() const { return kFormats.at(format).rows == RowType::kFp8; }

  [[nodiscard]] bool reorders_rows() const { return kFormats.at(format).reorders_rows; }

  /// The least K from this one on that the format takes.
  [[nodiscard]] int whole_groups(int k) const {
    return round_up(k, reorders_rows() ? packed::kStepK : group_size());
  }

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
