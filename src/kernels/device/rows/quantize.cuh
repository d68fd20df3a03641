// One thread's part in quantising a row: pieces of eight values, first for the scale and then for the codes.
#pragma once

#include <cuda_fp8.h>

#include <cfloat>
#include <cstring>

#include "device/rows/quantize_rows.hpp"
#include "formats/layout.hpp"
#include "formats/pairs.cuh"
#include "ptx/arithmetic.cuh"

namespace chord {

constexpr int kPieceValues = 8;
constexpr float kLargestFp8 = 448;

template <class To, class From>
CHORD_HOST_DEVICE To with_bits_of(From value) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  memcpy(&result, &value, sizeof(result));
  return result;
}

/// Piece `piece` of a row of x, as it is or of the reordered row. `Half` is half of `Whole`.
template <bool kReorders, class Whole, class Half>
CHORD_HOST_DEVICE Whole read_piece(const QuantizeParams& p, int row, int piece) {
  const Whole* pieces = static_cast<const Whole*>(p.x) + int64_t{row} * (p.width / kPieceValues);
  if constexpr (kReorders) {
    constexpr uint32_t kStepPieces = packed::kStepK / kPieceValues, kHalfValues = kPieceValues / 2;
    constexpr int kApart = packed::reordered_source(kHalfValues) / kHalfValues;
    const uint32_t in_step = piece % kStepPieces;
    const Half* first = reinterpret_cast<const Half*>(pieces + (piece - in_step)) +
                        packed::reordered_source(in_step * kPieceValues) / kHalfValues;
    const Half halves[2]{first[0], first[kApart]};
    Whole whole;
    memcpy(&whole, halves, sizeof(whole));
    return whole;
  } else {
    return pieces[piece];
  }
}

/// The greatest bid of a row's pieces decides its scale. A piece of zeros bids nothing, and a NaN most.
template <bool kReorders>
struct Bf16Piece {
  uint4 words;

  CHORD_HOST_DEVICE static Bf16Piece read(const QuantizeParams& p, int row, int piece) {
    return {read_piece<kReorders, uint4, uint2>(p, row, piece)};
  }

  /// The largest size.
  [[nodiscard]] CHORD_HOST_DEVICE uint32_t bid() const {
    constexpr uint32_t kSizes = 0x7fff7fff;
    uint32_t two = __vimax3_u16x2(words.x & kSizes, words.y & kSizes, words.z & kSizes);
    two = __vimax3_u16x2(two, two, words.w & kSizes);
    return __vimax3_u16x2(two, two, two << 16) & 0xffff0000;
  }

  CHORD_HOST_DEVICE static float scale_of(uint32_t bid) {
    return with_bits_of<float>(bid) * (1 / kLargestFp8);
  }

  [[nodiscard]] CHORD_HOST_DEVICE float4 values(int half) const {
    const float2 low = widen_pair<RowType::kBf16>(half == 0 ? words.x : words.z);
    const float2 high = widen_pair<RowType::kBf16>(half == 0 ? words.y : words.w);
    return {low.x, low.y, high.x, high.y};
  }
};

/// Of a row that arrives in FP8, with a scale for each group.
template <bool kReorders>
struct Fp8Piece {
  uint2 words;
  float group_scale;

  CHORD_HOST_DEVICE static Fp8Piece read(const QuantizeParams& p, int row, int piece) {
    const int groups = ceil_div(p.width, QuantizeParams::kGroup);
    return {read_piece<kReorders, uint2, uint32_t>(p, row, piece),
            p.group_scales[int64_t{row} * groups + piece / (QuantizeParams::kGroup / kPieceValues)]};
  }

  /// The largest size, and under it the scale that would hold it. A group keeps the scale that it has, so
  /// that its codes are not rounded twice.
  [[nodiscard]] CHORD_HOST_DEVICE uint64_t bid() const {
    float size = 0;
    for (int half = 0; half < 2; ++half) {
      const float4 v = values(half);
      for (const float value : {v.x, v.y, v.z, v.w}) size = ptx::at_least(size, fabsf(value));
    }
    const float scale = size < INFINITY ? fabsf(group_scale) : size;
    return uint64_t{with_bits_of<uint32_t>(size)} << 32 | with_bits_of<uint32_t>(scale);
  }

  CHORD_HOST_DEVICE static float scale_of(uint64_t bid) {
    return with_bits_of<float>(static_cast<uint32_t>(bid));
  }

  [[nodiscard]] CHORD_HOST_DEVICE float4 values(int half) const {
    __nv_fp8x4_e4m3 codes;
    codes.__x = half == 0 ? words.x : words.y;
    const auto v = static_cast<float4>(codes);
    return {v.x * group_scale, v.y * group_scale, v.z * group_scale, v.w * group_scale};
  }
};

/// Never zero, so that it has a reciprocal.
template <class Piece, class Bid>
CHORD_HOST_DEVICE float row_scale(Bid greatest) {
  return ptx::at_least(Piece::scale_of(greatest), FLT_MIN);
}

template <class Piece>
CHORD_HOST_DEVICE void write_codes(const QuantizeParams& p, int row, int index, const Piece& piece,
                                   float reciprocal) {
  const auto codes = [&](int half) {
    const float4 v = piece.values(half);
    return __nv_fp8x4_e4m3(float4{v.x * reciprocal, v.y * reciprocal, v.z * reciprocal, v.w * reciprocal})
        .__x;
  };
  (static_cast<uint2*>(p.out) + int64_t{row} * (p.width / kPieceValues))[index] = {codes(0), codes(1)};
}

}  // namespace chord
