// A checkpoint's weights for the GPU reference, through the CUDA Toolkit's own number types.
#pragma once

#include <cuda_bf16.h>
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

/// Weight `index` of the flat arrays, with the global scale left out.
template <int kFormat>
CHORD_HOST_DEVICE float decoded(const uint32_t* words, const void* scales, int64_t index) {
  const int code = words[index / 8] >> index % 8 * 4 & 15;
  const auto* bytes = static_cast<const uint8_t*>(scales);
  if constexpr (kFormat == kMxfp4) {
    return widened<__nv_fp4_e2m1>(code) * widened<__nv_fp8_e8m0>(bytes[index / 32]);
  } else if constexpr (kFormat == kNvfp4) {
    return widened<__nv_fp4_e2m1>(code) * widened<__nv_fp8_e4m3>(bytes[index / 16]);
  } else {
    const float scale = __bfloat162float(static_cast<const __nv_bfloat16*>(scales)[index / 32]);
    return __bfloat162float(__float2bfloat16(static_cast<float>(code - 8) * scale));
  }
}

}  // namespace chord
