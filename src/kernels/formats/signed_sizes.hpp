// Eight 4-bit codes, each a sign and one of eight sizes, that become E4M3 by a look-up.
//
// A word has the sizes in the low bits of its nibbles, and the signs where the bytes of two registers need
// them.
#pragma once

#include "formats/layout.hpp"

#ifdef __CUDACC__
#include "ptx/arithmetic.cuh"
#endif

namespace chord {

struct SignedSizes {
  static constexpr uint32_t kSigns = 0x80808080;

  uint32_t word;
  uint32_t sizes = word & 0x77777777;

  /// Code `index`'s part of the word.
  CHORD_HOST_DEVICE static constexpr uint32_t bits(int index, uint32_t size, bool is_negative) {
    return size << 4 * index | uint32_t{is_negative} << (index % 4 * 8 + 7 - index / 4 * 4);
  }

#ifdef __CUDACC__
  /// Codes 4 * half to 4 * half + 3. `small` and `large` list the eight sizes in E4M3.
  [[nodiscard]] CHORD_HOST_DEVICE uint32_t look_up(int half, uint32_t small, uint32_t large) const {
    return ptx::and_or(word << 4 * half, kSigns, ptx::pick_bytes(small, large, sizes >> 16 * half));
  }
#endif
};

}  // namespace chord
