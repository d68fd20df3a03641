// MXFP4: E2M1 codes with a power-of-two scale (E8M0) for each 32.
#pragma once

#include "formats/e2m1.hpp"

namespace chord {

/// A scale is stored as the BF16 exponent of scale * 2^94.
struct E8m0Scales {
  static constexpr int kGroupK = 32;
  static constexpr int kFirstBit = 7;
  static constexpr uint32_t kFixed = 0;
  static constexpr uint32_t kFold = 94;

  CHORD_HOST_DEVICE static constexpr uint32_t stored(uint32_t scale) { return scale + kFold; }
  CHORD_HOST_DEVICE static constexpr uint32_t code(uint32_t code, uint32_t /*scale*/) { return code; }
};

struct Mxfp4 : E2m1<E8m0Scales> {
  static constexpr float kUnfold = 0x1p32F;
  static constexpr const char* kScaleRule = "at most 160, which is 2^33";
  static constexpr FormatInfo kInfo{"mxfp4",     "mxfp4", RowType::kBf16, "MXFP4",
                                    kBrickBytes, {32},    kScaleRule,     "e8m0"};

  CHORD_HOST_DEVICE static bool holds_scale(const UnpackedWeights& weights, int64_t group) {
    return E8m0Scales::stored(scale_at(weights, group)) < 255;
  }
};

}  // namespace chord
