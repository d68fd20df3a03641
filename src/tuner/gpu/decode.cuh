// A checkpoint's weights for the GPU reference, through the CUDA Toolkit's own number types.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp4.h>
#include <cuda_fp8.h>

#include "workload/recipe.hpp"

namespace chord {

template <class Small>
CHORD_HOST_DEVICE float widened(int bits) {
  Small number;
  number.__x = static_cast<uint8_t>(bits);
  return static_cast<float>(number);
}

CHORD_HOST_DEVICE float widen(uint16_t bits, RowType type) {
  return type == RowType::kFp16 ? __half2float(__ushort_as_half(bits))
                                : __bfloat162float(__ushort_as_bfloat16(bits));
}

CHORD_HOST_DEVICE uint16_t narrow(float value, RowType type) {
  return type == RowType::kFp16 ? __half_as_ushort(__float2half(value))
                                : __bfloat16_as_ushort(__float2bfloat16(value));
}

/// The weights that share scale `index` of the flat array.
class ScaleGroup {
 public:
  CHORD_HOST_DEVICE ScaleGroup(const Coding& coding, const void* scales, const uint8_t* zeros, int64_t index)
      : coding_(coding),
        scale_(scale_at(coding, scales, index)),
        zero_(zeros != nullptr ? zeros[index] : 8) {}

  /// With the global scale left out.
  [[nodiscard]] CHORD_HOST_DEVICE float weight(int code) const {
    if (coding_.kind != Coding::Kind::kIntegers) return widened<__nv_fp4_e2m1>(code) * scale_;
    const float value = static_cast<float>(code - zero_) * scale_;
    if (!coding_.in_e4m3) return widen(narrow(value, coding_.type), coding_.type);
    int exponent = 0;
    const float fraction = frexpf(value, &exponent);
    return ldexpf(static_cast<float>(__nv_fp8_e4m3(fraction)), exponent);
  }

 private:
  CHORD_HOST_DEVICE static float scale_at(const Coding& coding, const void* scales, int64_t index) {
    if (coding.kind == Coding::Kind::kIntegers)
      return widen(static_cast<const uint16_t*>(scales)[index], coding.type);
    const int byte = static_cast<const uint8_t*>(scales)[index];
    return coding.kind == Coding::Kind::kE8m0Scales ? widened<__nv_fp8_e8m0>(byte)
                                                    : widened<__nv_fp8_e4m3>(byte);
  }

  Coding coding_;
  float scale_;
  int zero_;
};

}  // namespace chord
