// Symmetric INT4 weights with a BF16 scale for each 32, for BF16 activations.
//
//   brick = codes [scale group][thread][word], then scales [band of 64 k][quad][word]
//
// The codes lie in the order of the MMA's A fragment, and a pair takes one AND and one FMA to unpack.
#pragma once

#include "formats/nibbles.hpp"

#ifdef __CUDACC__
#include "formats/bf16_pairs.cuh"
#endif

namespace chord {

struct Int4 : Nibbles {
  static constexpr int kGroupK = 32;  // weights that share a scale
  static constexpr int kBandScales = packed::kBandK / kGroupK * packed::kBrickChannels;
  static constexpr int kBrickBytes = kBrickCodeBytes + packed::kStepBands * kBandScales * 2;
  static constexpr int kZeroCode = 8;

  // A nibble in bits 0-3 of a BF16 number is code * 2^-133, and in bits 4-7 code * 2^-129. Even channels
  // use the first and odd channels the second; their stored scales bring both to code * scale * 2^-32.
  static constexpr float kEvenScaleFold = 0x1p101F;
  static constexpr float kOddScaleFold = 0x1p97F;
  static constexpr float kScaleLimit = 0x1p27F;  // folding overflows from here on
  static constexpr float kUnfold = 0x1p32F;      // takes a sum to the value that it stands for

  static constexpr const char* kScaleRule = "finite and under 2^27 in size";
  static constexpr FormatInfo kInfo{"int4",     "bf16", "symmetric INT4", kBrickBytes, {32, 64, 128},
                                    kScaleRule, 2};

  /// The first weight that the brick's 16-bit scale `index` applies to.
  CHORD_HOST_DEVICE static constexpr packed::Position scale_position(int index) {
    return {index % kBandScales / 8 * packed::kThreadChannels + index % packed::kThreadChannels,
            index / kBandScales * packed::kBandK + index / packed::kThreadChannels % 2 * kGroupK};
  }

#ifdef __CUDACC__
  // Packing.

  CHORD_HOST_DEVICE static float scale_of(const UnpackedWeights& weights, int64_t group) {
    return __bfloat162float(static_cast<const __nv_bfloat16*>(weights.scales)[group]);
  }

  CHORD_HOST_DEVICE static bool holds_scale(const UnpackedWeights& weights, int64_t group) {
    return fabsf(scale_of(weights, group)) < kScaleLimit;
  }

  /// Weights that are not real become zero.
  CHORD_HOST_DEVICE static void pack(const packed::BrickSource& source, uint8_t* brick,
                                     packed::Worker worker) {
    for (int word = worker.first; word < kBrickCodeBytes / 4; word += worker.count) {
      uint32_t bits = 0;
      for (int nibble = 0; nibble < 8; ++nibble) {
        const packed::Position p = code_position(word, nibble);
        bits |= (source.is_real(p) ? source.code(p) : kZeroCode) << 4 * nibble;
      }
      reinterpret_cast<uint32_t*>(brick)[word] = bits;
    }
    for (int index = worker.first; index < packed::kStepBands * kBandScales; index += worker.count) {
      const packed::Position p = scale_position(index);
      const float scale = source.is_real(p) ? scale_of(source.weights, source.group(p)) : 0.0F;
      reinterpret_cast<__nv_bfloat16*>(brick + kBrickCodeBytes)[index] =
          __float2bfloat16(scale * (p.channel % 2 == 0 ? kEvenScaleFold : kOddScaleFold));
    }
  }

  // The main loop.

  /// Turns eight codes into an A fragment of RN((code - 8) * scale) * 2^-32. A masked nibble is already a
  /// tiny BF16 number, and `scales` holds an even and an odd channel's scale with the matching folds.
  CHORD_DEVICE static void dequantise(uint32_t codes, uint32_t scales, uint32_t (&fragment)[4]) {
    constexpr uint32_t kEvenNibbles = 0x000f000f, kOddNibbles = 0x00f000f0;
    constexpr uint32_t kMinusEight = 0x80808008;  // in the position of each kind of nibble
    const __nv_bfloat162 scale = as_pair(scales);
    const __nv_bfloat162 bias = __hmul2(scale, as_pair(kMinusEight));
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const uint32_t bytes = codes >> 8 * i;
      fragment[2 * i] =
          as_word(__hfma2(as_pair(bytes & kEvenNibbles), __low2bfloat162(scale), __low2bfloat162(bias)));
      fragment[2 * i + 1] =
          as_word(__hfma2(as_pair(bytes & kOddNibbles), __high2bfloat162(scale), __high2bfloat162(bias)));
    }
  }

  /// One thread's part of a brick's band.
  struct Band {
    uint4 scales;
    uint4 codes[2];

    /// The brick lies `brick` bytes into the stage.
    CHORD_DEVICE void load(uint32_t stage, uint32_t brick, uint32_t thread, int band) {
      const uint32_t first_code = brick + thread * 16,
                     first_scale = brick + kBrickCodeBytes + thread / 4 * 16;
      const uint32_t codes_address = stage + first_code, scales_address = stage + first_scale;
      scales = ptx::load_shared(scales_address + band * kBandScales * 2);
      codes[0] = ptx::load_shared(codes_address + band * kBandCodeBytes);
      codes[1] = ptx::load_shared(codes_address + band * kBandCodeBytes + kGroupCodeBytes);
    }

    /// Gives each slab's A fragment, for kSlices MMAs of 16 k.
    template <int kSlices>
    CHORD_DEVICE void unpack(int first_slice, uint32_t (&batch)[kSlices][packed::kSlabs][4]) const {
#pragma unroll
      for (int i = 0; i < kSlices; ++i) {
        const int group = (first_slice + i) / 2;
        const bool second = (first_slice + i) % 2 == 1;
        dequantise(second ? codes[group].z : codes[group].x, group == 0 ? scales.x : scales.z, batch[i][0]);
        dequantise(second ? codes[group].w : codes[group].y, group == 0 ? scales.y : scales.w, batch[i][1]);
      }
    }
  };

  // The plain epilogue.

  /// Two sums as they are stored. Taking out the 2^-32 after the rounding is exact, and one instruction less.
  CHORD_DEVICE static uint32_t round_sums(float low, float high) {
    constexpr uint32_t kTwoToThe32 = 0x4f804f80;
    return as_word(__hmul2(__floats2bfloat162_rn(low, high), as_pair(kTwoToThe32)));
  }
#endif
};

}  // namespace chord
