// What the FP4 formats share: E2M1 codes, and one byte for each scale, for BF16 activations.
//
//   brick = codes, then scales [band of 64 k][quad][scale group] words
//
// A code with its sign in bit 15 and its other bits in 6 to 8 is a BF16 number, 2^-126 times the code's
// value. One multiplication by a scale that is stored times a power of two then gives the exact weight.
#pragma once

#include "formats/nibbles.hpp"

#ifdef __CUDACC__
#include "formats/pairs.cuh"
#include "ptx/arithmetic.cuh"
#endif

namespace chord {

CHORD_HOST_DEVICE constexpr uint32_t rotated_left(uint32_t word, int bits) {
  return word << (bits & 31) | word >> (-bits & 31);
}

/// `Scales` has these members:
///   kGroupK              the weights that share a scale
///   stored(scale)        a checkpoint's scale as the eight bits of a BF16 number that vary
///   kFirstBit, kFixed    where in that number they go, and its other bits
///   code(code, scale)    the code to store, for a scale whose sign or zero those bits cannot hold
template <class Scales>
struct E2m1 : Nibbles {
  static constexpr int kBandGroups = packed::kBandK / Scales::kGroupK;
  static constexpr int kBandScaleBytes = kBandGroups * packed::kBrickChannels;
  static constexpr int kBrickBytes = kBrickCodeBytes + packed::kStepBands * kBandScaleBytes;

  /// The two codes of a fragment's register. No four rotations of their mask fill a word, so the fourth
  /// register combines two shifts, and the packer allows for the other registers' bits in them.
  CHORD_HOST_DEVICE static constexpr uint32_t pair_of(uint32_t word, int fragment_register) {
    const uint32_t shifted[4]{word, rotated_left(word, -4), word << 6, word << 2 ^ word >> 6};
    return shifted[fragment_register] & 0x81c081c0;
  }

  // Packing.

  CHORD_HOST_DEVICE static uint32_t scale_at(const UnpackedWeights& weights, int64_t group) {
    return static_cast<const uint8_t*>(weights.scales)[group];
  }

  /// The inverse of pair_of().
  CHORD_HOST_DEVICE static constexpr uint32_t word_of(const uint32_t (&pairs)[4]) {
    constexpr uint32_t kHighestBits = 0x01000100;  // of the codes' sizes
    constexpr int kLongestChain = 4;               // of bits that each change the next
    uint32_t word = pairs[0] | rotated_left(pairs[1], 4) | pairs[2] >> 6;
    for (int i = 0; i < kLongestChain; ++i) {
      const uint32_t wrong = pair_of(word, 3) ^ pairs[3];
      word ^= (wrong & kHighestBits) << 6 | (wrong & ~kHighestBits) >> 2;
    }
    return word;
  }

  /// Weights that are not real become zero.
  CHORD_HOST_DEVICE static void pack(const packed::BrickSource& source, uint8_t* brick,
                                     packed::Worker worker) {
    const auto scale = [&](packed::Position p) { return scale_at(source.weights, source.group(p)); };
    auto* words = reinterpret_cast<uint32_t*>(brick);
    for (int word = worker.first; word < kBrickCodeBytes / 4; word += worker.count) {
      uint32_t pairs[4]{};
      for (int i = 0; i < 8; ++i) {
        const packed::Position p = code_position(word, i);
        const uint32_t code = source.is_real(p) ? Scales::code(source.code(p), scale(p)) : 0;
        pairs[i % 4] |= ((code & 8) << 12 | (code & 7) << 6) << i / 4 * 16;
      }
      words[word] = word_of(pairs);
    }
    for (int word = worker.first; word < packed::kStepBands * kBandScaleBytes / 4; word += worker.count) {
      const int band = word / (kBandScaleBytes / 4);
      const int quad = word % (kBandScaleBytes / 4) / kBandGroups;
      const int k = band * packed::kBandK + word % kBandGroups * Scales::kGroupK;
      uint32_t bits = 0;
      for (int i = 0; i < packed::kThreadChannels; ++i) {
        const packed::Position p{quad * packed::kThreadChannels + i, k};
        const uint32_t byte = source.is_real(p) ? Scales::stored(scale(p)) : 0;
        bits |= rotated_left(byte, Scales::kFirstBit + i % 2 * 16 + i / 2 * 8);
      }
      words[kBrickCodeBytes / 4 + word] = bits;
    }
  }

#ifdef __CUDACC__
  // The main loop.

  /// Turns eight codes into one slab's A fragment. `scales` has the scales of the thread's four channels.
  CHORD_HOST_DEVICE static void dequantise(uint32_t codes, uint32_t scales, int slab,
                                           uint32_t (&fragment)[4]) {
    constexpr uint32_t kVarying = 0x00ff00ff << Scales::kFirstBit;
    const __nv_bfloat162 scale =
        as_pair(ptx::and_or(rotated_left(scales, -8 * slab), kVarying, Scales::kFixed * 0x10001));
    for (int i = 0; i < 4; ++i)
      fragment[i] = as_word(__hmul2(as_pair(pair_of(codes, i)), half_of(scale, i % 2)));
  }

  /// One thread's part of a brick's band.
  struct Band {
    uint32_t scales[kBandGroups];
    uint32_t codes[2][4];

    /// The brick lies `brick` bytes into the stage. Tests read the host's memory in place of shared memory.
    template <class Read = ptx::SharedWords>
    CHORD_HOST_DEVICE void load(uint32_t stage, uint32_t brick, uint32_t thread, int band, Read read = {}) {
      const uint32_t first_code = brick + thread * sizeof(codes[0]),
                     first_scale = brick + kBrickCodeBytes + thread / 4 * sizeof(scales);
      read(scales, stage + first_scale + band * kBandScaleBytes);
      read(codes[0], stage + first_code + band * kBandCodeBytes);
      read(codes[1], stage + first_code + band * kBandCodeBytes + kGroupCodeBytes);
    }

    /// Gives each slab's A fragment, for kSlices MMAs of 16 k.
    template <int kSlices>
    CHORD_HOST_DEVICE void unpack(int first_slice, uint32_t (&batch)[kSlices][packed::kSlabs][4]) const {
      for (int i = 0; i < kSlices; ++i) {
        const int slice = first_slice + i;
        for (int slab = 0; slab < packed::kSlabs; ++slab)
          dequantise(codes[slice / 2][slice % 2 * 2 + slab], scales[slice * 16 / Scales::kGroupK], slab,
                     batch[i][slab]);
      }
    }
  };
#endif
};

}  // namespace chord
