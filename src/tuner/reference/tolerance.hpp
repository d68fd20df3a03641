// How far an output may be from its reference. The CPU and GPU checks share it.
#pragma once

#include <cmath>

#include "workload/recipe.hpp"

namespace chord {

/// What rounding allows an element: one step of its type, plus a little of its row's typical size for sums
/// that cancel.
struct Tolerance {
  RowType type = RowType::kBf16;
  float slack = 1;  // how many times the row's RMS counts

  /// The FP8 tensor cores keep only about 14 bits of what has not been promoted.
  static Tolerance of_gemm(const Recipe& recipe) {
    const float fp8_slack = recipe.gated || !is_plain(recipe.activation) ? 80 : 32;
    return {recipe.coding().type, recipe.has_fp8_rows() ? fp8_slack : 1};
  }

  /// A layer rounds three times, and a route's last bit can be large beside a sum that cancels. In FP8, a
  /// small change in an activation can also round it the other way.
  static Tolerance of_layer(const Recipe& recipe) {
    return {recipe.coding().type, recipe.has_fp8_rows() ? 256.0F : 32.0F};
  }

  /// An element's error over what is allowed, so over 1 is wrong. Where the reference is not finite, the
  /// result must not be either.
  [[nodiscard]] CHORD_HOST_DEVICE float error(float value, float reference, float row_rms) const {
    if (!std::isfinite(reference)) return std::isfinite(value) ? INFINITY : 0.0F;
    if (!std::isfinite(value)) return INFINITY;
    const bool is_fp16 = type == RowType::kFp16;
    const float step =
        is_fp16 ? 0x1p-10F * std::fabs(reference) + 0x1p-24F : 0x1p-7F * std::fabs(reference) + 0x1p-100F;
    return std::fabs(value - reference) / (step + 0x1p-10F * slack * row_rms);
  }
};

}  // namespace chord
