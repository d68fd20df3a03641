// The registers that both math policies work on. Weights are the MMA's A operand and rows its N dimension.
#pragma once

#include "gemm/shared_memory.hpp"
#include "math/dequantise.cuh"

namespace chord {

constexpr int kSliceK = 16;  // the K of one MMA
constexpr int kBandSlices = packed::kBandK / kSliceK;

/// Element 4 * j + 2 * c + r of a slab is row 8 * j + lane % 4 * 2 + r, and the slab's channel c.
template <int kRows>
using Accumulators = float[packed::kSlabs][kRows / 2];

/// Dequantised weights for the MMAs that are issued together.
template <int kSlices>
using Batch = uint32_t[kSlices][packed::kSlabs][4];

/// One thread's part of a brick's band.
struct BandWords {
  uint4 scales;
  uint4 codes[2];

  /// The addresses are those of the first band.
  CHORD_DEVICE void load(uint32_t codes_address, uint32_t scales_address, int band) {
    scales = ptx::load_shared(scales_address + band * packed::kBandScales * 2);
    codes[0] = ptx::load_shared(codes_address + band * packed::kBandCodeBytes);
    codes[1] = ptx::load_shared(codes_address + band * packed::kBandCodeBytes + packed::kGroupCodeBytes);
  }

  template <int kSlices>
  CHORD_DEVICE void unpack(int first_slice, Batch<kSlices>& batch) const {
#pragma unroll
    for (int i = 0; i < kSlices; ++i) {
      const int group = (first_slice + i) / 2;
      const bool second = (first_slice + i) % 2 == 1;
      dequantise(second ? codes[group].z : codes[group].x, group == 0 ? scales.x : scales.z, batch[i][0]);
      dequantise(second ? codes[group].w : codes[group].y, group == 0 ? scales.y : scales.w, batch[i][1]);
    }
  }
};

}  // namespace chord
