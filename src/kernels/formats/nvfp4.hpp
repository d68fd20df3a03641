// NVFP4: E2M1 codes with an E4M3 scale for each 16. The epilogue applies the global scale.
#pragma once

#include "formats/e2m1.hpp"

namespace chord {

/// A scale is stored as five exponent bits and three mantissa bits of the BF16 number |scale| * 2^86, so that
/// none is subnormal. Its sign goes into the codes, and a scale of zero makes them zero.
struct E4m3Scales {
  static constexpr int kGroupK = 16;
  static constexpr int kFirstBit = 4;
  static constexpr uint32_t kFixed = 0x6000;  // 192 of the exponent

  CHORD_HOST_DEVICE static constexpr uint32_t stored(uint32_t scale) {
    constexpr uint32_t kRebias = 86 + 127 - 7 - 192;
    const uint32_t size = scale & 0x7f;
    if (size >= 8) return size + 8 * kRebias;
    const int shift = size >= 4 ? 1 : 2 + (size < 2 ? 1 : 0);  // takes the highest bit to the hidden place
    return (size << shift) + 8 * (kRebias - shift);
  }

  CHORD_HOST_DEVICE static constexpr uint32_t code(uint32_t code, uint32_t scale) {
    return (scale & 0x7f) == 0 ? 0 : code ^ (scale >> 7) << 3;
  }
};

struct Nvfp4 : E2m1<E4m3Scales> {
  static constexpr float kUnfold = 0x1p40F;
  static constexpr const char* kScaleRule = "neither 127 nor 255, which are NaN";
  static constexpr FormatInfo kInfo{"nvfp4", "nvfp4",    RowType::kBf16, "NVFP4", kBrickBytes,
                                    {16},    kScaleRule, "e4m3",         true};

  CHORD_HOST_DEVICE static bool holds_scale(const UnpackedWeights& weights, int64_t group) {
    return (scale_at(weights, group) & 0x7f) != 0x7f;
  }

  /// Of the checkpoint's row `row`.
  CHORD_HOST_DEVICE static float channel_scale(const UnpackedWeights& weights, int64_t row) {
    return weights.global_scale[weights.global_scale_per_channel ? row : row / weights.n] * kUnfold;
  }
};

}  // namespace chord
