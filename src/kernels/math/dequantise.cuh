// INT4 to BF16 with one AND and one FMA per pair.
#pragma once

#include <cuda_bf16.h>

#include "ptx/shared.cuh"

namespace chord {

CHORD_DEVICE __nv_bfloat162 as_pair(uint32_t word) { return *reinterpret_cast<__nv_bfloat162*>(&word); }
CHORD_DEVICE uint32_t as_word(__nv_bfloat162 pair) { return *reinterpret_cast<uint32_t*>(&pair); }

/// Turns eight codes into an A fragment of RN((code - 8) * scale) * 2^-32. A masked nibble is already a
/// tiny BF16 number, and `scales` holds an even and an odd channel's scale with the matching folds.
CHORD_DEVICE void dequantise(uint32_t codes, uint32_t scales, uint32_t (&fragment)[4]) {
  constexpr uint32_t kEvenNibbles = 0x000f000f, kOddNibbles = 0x00f000f0;
  constexpr uint32_t kMinusEight = 0x80808008;  // in the position of each kind of nibble
  const __nv_bfloat162 scale = as_pair(scales);
  const __nv_bfloat162 bias = __hmul2(scale, as_pair(kMinusEight));
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const uint32_t bytes = codes >> 8 * i;
    fragment[2 * i] =
        as_word(__hfma2(as_pair(bytes & kEvenNibbles), __low2bfloat162(scale), __low2bfloat162(bias)));
    fragment[2 * i + 1] =
        as_word(__hfma2(as_pair(bytes & kOddNibbles), __high2bfloat162(scale), __high2bfloat162(bias)));
  }
}

CHORD_DEVICE float unfold(float sum) { return sum * 0x1p32F; }

/// Rounds two sums and takes out the 2^-32, which is exact.
CHORD_DEVICE uint32_t round_and_unfold(float low, float high) {
  constexpr uint32_t kTwoToThe32 = 0x4f804f80;
  return as_word(__hmul2(__floats2bfloat162_rn(low, high), as_pair(kTwoToThe32)));
}

}  // namespace chord
