// Where a brick's 4-bit codes lie, in every format that is multiplied in 16 bits.
//
//   codes = [32 k][thread][word]
//
// A word holds the eight weights of one MMA's A fragment. How their bits lie in it is the format's choice.
#pragma once

#include "formats/layout.hpp"

namespace chord {

struct Nibbles {
  static constexpr int kGroupCodeBytes = packed::kBrickChannels * packed::kGroupK / 2;
  static constexpr int kBandCodeBytes = packed::kBandK / packed::kGroupK * kGroupCodeBytes;
  static constexpr int kBrickCodeBytes = packed::kStepBands * kBandCodeBytes;

  /// Weight `index` of the brick's word `word`. It is half `index / 4` of the fragment's register `index %
  /// 4`.
  CHORD_HOST_DEVICE static constexpr packed::Position code_position(int word, int index) {
    const int group = word / (kGroupCodeBytes / 4);
    const int thread = word / 4 % packed::kBrickThreads;
    const int mma = word / 2 % 2;
    const int slab = word % 2;
    const int fragment_register = index % 4;
    return {thread / 4 * packed::kThreadChannels + slab * 2 + fragment_register % 2,
            group * packed::kGroupK + mma * 16 + fragment_register / 2 * 8 + thread % 4 * 2 + index / 4};
  }
};

}  // namespace chord
