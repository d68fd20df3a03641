// MXFP4 for the FP8 tensor cores.
//
//   brick = codes [32 k][thread][channel] words, then levels [band of 64 k][quad][group][channel] bytes
//
// A channel's largest scale goes to the epilogue. A group's *level* says where its own scale lies among the
// twelve powers of two up to that one, at each of which E4M3 holds every E2M1 value. Two registers list a
// level's eight sizes, and one instruction looks up four weights in them.
#pragma once

#include <cmath>

#include "formats/mxfp4.hpp"
#include "formats/signed_sizes.hpp"

namespace chord {

struct Mxfp4Fp8 {
  static constexpr int kGroupK = E8m0Scales::kGroupK;
  static constexpr int kBandGroups = packed::kBandK / kGroupK;
  static constexpr int kGroupCodeBytes = Nibbles::kGroupCodeBytes;
  static constexpr int kBrickCodeBytes = Nibbles::kBrickCodeBytes;
  static constexpr int kBandLevelBytes = kBandGroups * packed::kBrickChannels;
  static constexpr int kBrickBytes = kBrickCodeBytes + packed::kStepBands * kBandLevelBytes;
  static constexpr int kTopLevel = 11;
  static constexpr int kTopFold = 6;  // at the top level, the MMA gets a code's value times 2 to this

  static constexpr FormatInfo kInfo{"mxfp4-fp8", "mxfp4", RowType::kFp8,     "MXFP4",
                                    kBrickBytes, {32},    Mxfp4::kScaleRule, Mxfp4::kInfo.scales};

  // Packing. A `row` is one of the checkpoint's.

  CHORD_HOST_DEVICE static bool holds_scale(const UnpackedWeights& weights, int64_t group) {
    return Mxfp4::holds_scale(weights, group);
  }

  /// Of the groups that have a weight: the scale of an empty one may be anything.
  CHORD_HOST_DEVICE static int largest_scale(const UnpackedWeights& weights, int64_t row) {
    const int groups = weights.k / kGroupK;
    int largest = 0;
    for (int64_t group = row * groups; group < (row + 1) * groups; ++group) {
      const int scale = static_cast<int>(Mxfp4::scale_at(weights, group));
      for (int i = 0; i < kGroupK && scale > largest; ++i) {
        if (packed::code_at(weights, group * kGroupK + i) % 8 != 0) largest = scale;
      }
    }
    return largest;
  }

  CHORD_HOST_DEVICE static float channel_scale(const UnpackedWeights& weights, int64_t row) {
    return std::ldexp(1.0F, largest_scale(weights, row) - 127 - kTopFold);
  }

  /// Twice the size of a code's value.
  CHORD_HOST_DEVICE static constexpr uint32_t halves(uint32_t code) {
    return 0xc8643210 >> code % 8 * 4 & 15;
  }

  /// A group under level 0 is stored at level 0. This is the code nearest to its weight there, and of two the
  /// even one.
  CHORD_HOST_DEVICE static constexpr uint32_t lowered(uint32_t code, int levels_under) {
    if (levels_under <= 0) return code;
    const int shift = levels_under < 5 ? levels_under : 5;
    const uint32_t size = halves(code);
    const uint32_t rounded = (size + (1U << (shift - 1)) - 1 + (size >> shift & 1)) >> shift;
    return (code & 8) | (rounded == 6 ? 5 : rounded);
  }

  /// How many of the row's groups have a weight that lowered() changes.
  CHORD_HOST_DEVICE static int rounded_groups(const UnpackedWeights& weights, int64_t row) {
    const int groups = weights.k / kGroupK;
    const int lowest = largest_scale(weights, row) - kTopLevel;
    int count = 0;
    for (int64_t group = row * groups; group < (row + 1) * groups; ++group) {
      const int under = lowest - static_cast<int>(Mxfp4::scale_at(weights, group));
      bool changes = false;
      for (int i = 0; i < kGroupK && under > 0; ++i) {
        const uint32_t code = packed::code_at(weights, group * kGroupK + i);
        changes = changes || halves(lowered(code, under)) << (under < 4 ? under : 4) != halves(code);
      }
      count += changes ? 1 : 0;
    }
    return count;
  }

  /// Weights that are not real become zero.
  CHORD_HOST_DEVICE static void pack(const packed::BrickSource& source, uint8_t* brick,
                                     packed::Worker worker) {
    const auto level_of = [&](packed::Position p) {
      const int largest = std::ilogb(source.channel_scales[p.channel]) + 127 + kTopFold;
      return kTopLevel + static_cast<int>(Mxfp4::scale_at(source.weights, source.group(p))) - largest;
    };
    for (int word = worker.first; word < kBrickCodeBytes / 4; word += worker.count) {
      const int thread = word / 4 % packed::kBrickThreads;
      const packed::Position first{thread / 4 * packed::kThreadChannels + word % 4,
                                   word / (kGroupCodeBytes / 4) * kGroupK + thread % 4 * 4};
      uint32_t bits = 0;
      for (int i = 0; i < 8 && source.is_real(first); ++i) {
        const uint32_t code =
            lowered(source.code({first.channel, first.k + i / 4 * 16 + i % 4}), -level_of(first));
        bits |= SignedSizes::bits(i, code % 8, code >= 8);
      }
      reinterpret_cast<uint32_t*>(brick)[word] = bits;
    }
    for (int byte = worker.first; byte < packed::kStepBands * kBandLevelBytes; byte += worker.count) {
      const int slot = byte % kBandLevelBytes / packed::kThreadChannels;
      const packed::Position p{slot / kBandGroups * packed::kThreadChannels + byte % packed::kThreadChannels,
                               byte / kBandLevelBytes * packed::kBandK + slot % kBandGroups * kGroupK};
      const int level = source.is_real(p) ? level_of(p) : 0;
      brick[kBrickCodeBytes + byte] = level >= 0 && level <= kTopLevel ? level : 0;
    }
  }

#ifdef __CUDACC__
  // The main loop.

  /// One thread's part of a brick's band.
  struct Band {
    uint32_t levels[kBandGroups];
    uint32_t codes[kBandGroups][packed::kThreadChannels];

    /// The brick lies `brick` bytes into the stage. Tests read the host's memory in place of shared memory.
    template <class Read = ptx::SharedWords>
    CHORD_HOST_DEVICE void load(uint32_t stage, uint32_t brick, uint32_t thread, int band, Read read = {}) {
      const uint32_t first_code = brick + thread * sizeof(codes[0]),
                     first_level = brick + kBrickCodeBytes + thread / 4 * sizeof(levels);
      read(levels, stage + first_level + band * kBandLevelBytes);
      for (int i = 0; i < kBandGroups; ++i)
        read(codes[i], stage + first_code + (band * kBandGroups + i) * kGroupCodeBytes);
    }

    /// Gives each slab's A fragment, for kSlices MMAs of 32 k.
    template <int kSlices>
    CHORD_HOST_DEVICE void unpack(int first_slice, uint32_t (&batch)[kSlices][packed::kSlabs][4]) const {
      for (int i = 0; i < kSlices; ++i) {
        for (int channel = 0; channel < packed::kThreadChannels; ++channel) {
          const SignedSizes word{codes[first_slice + i][channel]};
          // A level adds one to the exponent of every size but zero.
          const uint32_t level = ptx::pick_bytes(levels[first_slice + i], 0, 0x4440 + channel);
          const uint32_t small = 0x14100800 + level * 0x08080800, large = 0x24201c18 + level * 0x08080808;
          uint32_t(&fragment)[4] = batch[i][channel / 2];
          fragment[channel % 2] = word.look_up(0, small, large);
          fragment[channel % 2 + 2] = word.look_up(1, small, large);
        }
      }
    }
  };
#endif
};

}  // namespace chord
