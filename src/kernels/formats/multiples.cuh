// Tables of a scale's multiples in E4M3, in which INT4 codes are looked up.
//
// `scales` holds two channels' scales in FP16. They have only BF16's eight bits, so their multiples are
// exact, and a weight is rounded once.
#pragma once

#include "formats/pairs.cuh"
#include "formats/signed_sizes.hpp"
#include "ptx/convert.cuh"

namespace chord {

/// Four multiples of one of the scales.
CHORD_HOST_DEVICE uint32_t multiples_of(uint32_t scales, int channel, float a, float b, float c, float d) {
  const __half2 scale = half_of(as_pair<RowType::kFp16>(scales), channel);
  return ptx::to_e4m3(__hmul2(scale, __floats2half2_rn(a, b)), __hmul2(scale, __floats2half2_rn(c, d)));
}

/// From -7 to 7, in 36 instructions for 32 weights. The scale's sign has gone into the codes.
struct FifteenMultiples {
  uint32_t small;
  uint32_t large;

  CHORD_HOST_DEVICE static constexpr uint32_t bits(int index, int multiple) {
    return SignedSizes::bits(index, multiple < 0 ? -multiple : multiple, multiple < 0);
  }

  CHORD_HOST_DEVICE FifteenMultiples(uint32_t scales, int channel)
      : small(multiples_of(scales, channel, 0, 1, 2, 3)), large(multiples_of(scales, channel, 4, 5, 6, 7)) {}

  [[nodiscard]] CHORD_HOST_DEVICE uint32_t look_up(uint32_t word, int half) const {
    return SignedSizes{word}.look_up(half, small, large);
  }
};

/// From -8 to 7, in 50 instructions. There are two tables: 0 1 2 3 -4 -5 -6 -7, and 4 5 6 7 followed by the
/// complements of -8 -1 -2 -3. A nibble picks a byte of one, and spreads a sign of the other. That gives 0,
/// or 0xff where the pick is a complement.
struct SixteenMultiples {
  static constexpr uint32_t kMark = 1;  // set in the `scales` that are for this table
  static constexpr uint32_t kSigns = SignedSizes::kSigns;

  uint32_t low;
  uint32_t high;
  uint32_t signs;

  CHORD_HOST_DEVICE static constexpr uint32_t bits(int index, int multiple) {
    return static_cast<uint32_t>(0xba983210def4567c >> 4 * (multiple + 8) & 15) << 4 * index;
  }

  CHORD_HOST_DEVICE SixteenMultiples(uint32_t scales, int channel)
      : low(multiples_of(scales & 0x7fff7fff & ~kMark, channel, 8, 1, 2, 3)),
        high(multiples_of(scales & 0x7fff7fff & ~kMark, channel, 4, 5, 6, 7)),
        signs(ptx::pick_bytes(scales & 0x80008000, 0, channel == 0 ? 0x1111 : 0x3333)) {}

  [[nodiscard]] CHORD_HOST_DEVICE uint32_t look_up(uint32_t word, int half) const {
    const auto part = [&](uint32_t nibbles) { return half == 0 ? nibbles : ptx::upper_half(nibbles); };
    return ptx::pick_bytes(low & 0xffffff00, high | kSigns, part(word)) ^
           ptx::pick_bytes(high, ~(low | kSigns), part(word ^ 0x88888888)) ^ signs;
  }
};

}  // namespace chord
