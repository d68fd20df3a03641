// One thread's part in quantising a row: eight values at a time, first for the scale and then for the codes.
#pragma once

#include <cuda_fp8.h>

#include <cfloat>
#include <cstring>

#include "formats/pairs.cuh"
#include "ptx/arithmetic.cuh"
#include "rows/quantize_rows.hpp"

namespace chord {

/// kHasGroups: the row arrives in FP8, with a scale for each group.
template <bool kHasGroups>
class RowToQuantize {
 public:
  static constexpr int kValues = 8;

  CHORD_HOST_DEVICE RowToQuantize(const QuantizeParams& p, int row) : p_(p), row_(row) {}

  [[nodiscard]] CHORD_HOST_DEVICE int pieces() const { return p_.width / kValues; }

  /// The greatest bid of a row decides its scale. A bid is a size, with NaN above all, and under it the scale
  /// that would hold it. A group keeps the scale that it has, so that its codes are not rounded twice.
  [[nodiscard]] CHORD_HOST_DEVICE uint64_t bid(int piece) const {
    float values[kValues];
    const float group_scale = read(piece, values);
    float size = 0;
    for (const float value : values) size = ptx::at_least(size, fabsf(value));
    const float scale = kHasGroups && size < INFINITY ? fabsf(group_scale) : size * (1 / kLargestCode);
    return uint64_t{bits_of(size)} << 32 | bits_of(scale);
  }

  /// Never zero, so that it has a reciprocal.
  CHORD_HOST_DEVICE static float scale_of(uint64_t bid) {
    const auto bits = static_cast<uint32_t>(bid);
    float scale = 0;
    memcpy(&scale, &bits, sizeof(scale));
    return ptx::at_least(scale, FLT_MIN);
  }

  CHORD_HOST_DEVICE void write(int piece, float reciprocal) const {
    float values[kValues];
    read(piece, values);
    const auto four = [&](int i) {
      return __nv_fp8x4_e4m3(float4{values[i] * reciprocal, values[i + 1] * reciprocal,
                                    values[i + 2] * reciprocal, values[i + 3] * reciprocal})
          .__x;
    };
    static_cast<uint2*>(p_.out)[index(piece)] = {four(0), four(4)};
  }

 private:
  static constexpr float kLargestCode = 448;

  CHORD_HOST_DEVICE static uint32_t bits_of(float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof(bits));
    return bits;
  }

  [[nodiscard]] CHORD_HOST_DEVICE int64_t index(int piece) const { return int64_t{row_} * pieces() + piece; }

  /// Returns the scale that the values include.
  CHORD_HOST_DEVICE float read(int piece, float (&values)[kValues]) const {
    if constexpr (kHasGroups) {
      const int groups = ceil_div(p_.width, QuantizeParams::kGroup);
      const float scale = p_.group_scales[int64_t{row_} * groups + piece * kValues / QuantizeParams::kGroup];
      const uint2 words = static_cast<const uint2*>(p_.x)[index(piece)];
      for (int i = 0; i < kValues; i += 4) {
        __nv_fp8x4_e4m3 codes;
        codes.__x = i == 0 ? words.x : words.y;
        const auto four = static_cast<float4>(codes);
        values[i] = four.x * scale, values[i + 1] = four.y * scale;
        values[i + 2] = four.z * scale, values[i + 3] = four.w * scale;
      }
      return scale;
    } else {
      const uint4 words = static_cast<const uint4*>(p_.x)[index(piece)];
      const uint32_t pairs[]{words.x, words.y, words.z, words.w};
      for (int i = 0; i < kValues; i += 2) {
        const float2 two = widen_pair<RowType::kBf16>(pairs[i / 2]);
        values[i] = two.x, values[i + 1] = two.y;
      }
      return 1;
    }
  }

  const QuantizeParams& p_;
  int row_;
};

}  // namespace chord
