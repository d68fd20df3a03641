// The type of the activations that a GEMM multiplies.
#pragma once

#include "base/arithmetic.hpp"

namespace chord {

/// FP8 is E4M3, with an FP32 scale for each row. Its outputs are BF16; the others keep their type.
enum class RowType { kBf16, kFp16, kFp8 };

constexpr const char* name_of(RowType type) {
  if (type == RowType::kFp8) return "fp8";
  return type == RowType::kFp16 ? "fp16" : "bf16";
}

CHORD_HOST_DEVICE constexpr int value_bytes(RowType type) { return type == RowType::kFp8 ? 1 : 2; }

CHORD_HOST_DEVICE constexpr RowType output_type(RowType type) {
  return type == RowType::kFp8 ? RowType::kBf16 : type;
}

/// An expert's output may be too large for FP16 until the router's weight is applied. So in FP16, a layer's
/// second GEMM applies it, before it rounds. In BF16 the sum does, for nothing.
CHORD_HOST_DEVICE constexpr bool weighs_in_gemm(RowType type) { return type == RowType::kFp16; }

}  // namespace chord
