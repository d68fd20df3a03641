// The registers that both math policies work on. Weights are the MMA's A operand and rows its N dimension.
#pragma once

#include "device/pipeline/shared_memory.hpp"
#include "ptx/shared.cuh"

namespace chord {

constexpr int kSliceBytes = 32;  // of each row, in one MMA
constexpr int kLineSlices = kLineBytes / kSliceBytes;

/// Element 4 * j + 2 * c + r of a slab is row 8 * j + lane % 4 * 2 + r, and the slab's channel c.
template <int kRows>
using Accumulators = float[packed::kSlabs][kRows / 2];

/// Between tiles of any widths. Rows that `from` lacks become zero, so they hold no register until then.
template <int kTo, int kFrom>
CHORD_DEVICE void copy_sums(float (&to)[packed::kSlabs][kTo], const float (&from)[packed::kSlabs][kFrom]) {
#pragma unroll
  for (int slab = 0; slab < packed::kSlabs; ++slab) {
#pragma unroll
    for (int i = 0; i < kTo; ++i) to[slab][i] = i < kFrom ? from[slab][i] : 0;
  }
}

CHORD_DEVICE void operator+=(float4& sum, const float4& term) {
  sum = {sum.x + term.x, sum.y + term.y, sum.z + term.z, sum.w + term.w};
}

/// Dequantised weights for the MMAs that are issued together.
template <int kSlices>
using Batch = uint32_t[kSlices][packed::kSlabs][4];

}  // namespace chord
