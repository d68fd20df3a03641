// INT4 weights with a 16-bit scale for each 32 or 128, and with or without zero points.
//
//   brick = codes [32 k][thread][word], then scales [run][quad][group][channel], then zero points likewise
//
// A run is a band of 64 k, or the whole brick where that is one group. The codes lie in the order of the
// MMA's A fragment.
#pragma once

#include "formats/integer_codes.hpp"
#include "formats/nibbles.hpp"

namespace chord {

/// `Codes` is one of integer_codes.hpp. kGroup weights share a scale.
template <class Codes, bool kZeros, int kGroup>
struct Integers : Nibbles, Codes {
  static_assert(kGroup == packed::kGroupK || kGroup == packed::kStepK);
  static constexpr int kRunGroups = ceil_div(packed::kBandK, kGroup);
  static constexpr int kRunScales = kRunGroups * packed::kBrickChannels;
  static constexpr int kScales = packed::kStepK / kGroup * packed::kBrickChannels;
  static constexpr int kFirstZeroByte = kBrickCodeBytes + 2 * kScales;
  static constexpr int kBrickBytes = kFirstZeroByte + (kZeros ? kScales / 2 : 0);
  static constexpr int kZeroCode = 8;  // without zero points

  static constexpr FormatInfo kInfo{Codes::kNames[(kZeros ? 2 : 0) + kGroup / 128],
                                    kZeros ? "int4-zeros" : "int4",
                                    Codes::kRows,
                                    kZeros ? "INT4 with zero points" : "symmetric INT4",
                                    kBrickBytes,
                                    kGroup == 32 ? std::array{32, 64, 128} : std::array{128, 0, 0},
                                    Codes::kScaleRule,
                                    name_of(Codes::kRows),
                                    false,
                                    kZeros};

  /// The first weight that the brick's scale `index` applies to.
  CHORD_HOST_DEVICE static constexpr packed::Position scale_position(int index) {
    const int slot = index % kRunScales / packed::kThreadChannels;
    return {slot / kRunGroups * packed::kThreadChannels + index % packed::kThreadChannels,
            index / kRunScales * packed::kBandK + slot % kRunGroups * kGroup};
  }

#ifdef __CUDACC__
  // Packing.

  CHORD_HOST_DEVICE static float scale_of(const UnpackedWeights& weights, int64_t group) {
    return widen_pair<Codes::kRows>(static_cast<const uint16_t*>(weights.scales)[group]).x;
  }

  CHORD_HOST_DEVICE static bool holds_scale(const UnpackedWeights& weights, int64_t group) {
    return fabsf(scale_of(weights, group)) < Codes::kScaleLimit;
  }

  /// Weights that are not real become zero.
  CHORD_HOST_DEVICE static void pack(const packed::BrickSource& source, uint8_t* brick,
                                     packed::Worker worker) {
    auto* words = reinterpret_cast<uint32_t*>(brick);
    for (int word = worker.first; word < kBrickCodeBytes / 4; word += worker.count) {
      uint32_t bits = 0;
      for (int nibble = 0; nibble < 8; ++nibble) {
        const packed::Position p = code_position(word, nibble);
        bits |= (source.is_real(p) ? source.code(p) : kZeroCode) << 4 * nibble;
      }
      words[word] = bits;
    }
    for (int pair = worker.first; pair < kScales / 2; pair += worker.count) {
      float scales[2]{};
      uint32_t zeros = 0;
      for (int odd = 0; odd < 2; ++odd) {
        const packed::Position p = scale_position(2 * pair + odd);
        if (source.is_real(p)) scales[odd] = scale_of(source.weights, source.group(p));
        zeros |= (kZeros && source.is_real(p) ? source.weights.zeros[source.group(p)] : kZeroCode) << 4 * odd;
      }
      words[kBrickCodeBytes / 4 + pair] =
          round_pair<Codes::kRows>(scales[0] * Codes::kEvenScaleFold, scales[1] * Codes::kOddScaleFold);
      if (kZeros) brick[kFirstZeroByte + pair] = zeros;
    }
  }

  // The main loop.

  struct NoZeros {};
  struct Zeros {
    std::conditional_t<kRunGroups == 2, uint32_t, uint16_t> zeros;  // a byte for each word of scales
  };

  /// One thread's part of a brick's band.
  struct Band : std::conditional_t<kZeros, Zeros, NoZeros> {
    alignas(16) uint32_t scales[kRunGroups * packed::kSlabs];
    uint32_t codes[2][4];

    /// The brick lies `brick` bytes into the stage. Tests read the host's memory in place of shared memory.
    template <class Read = ptx::SharedWords>
    CHORD_HOST_DEVICE void load(uint32_t stage, uint32_t brick, uint32_t thread, int band, Read read = {}) {
      constexpr uint32_t kQuadBytes = sizeof(scales), kQuadZeroBytes = sizeof(Zeros);
      const uint32_t first_code = brick + thread * 16,
                     first_scale = brick + kBrickCodeBytes + thread / 4 * kQuadBytes;
      const uint32_t codes_address = stage + first_code, scales_address = stage + first_scale;
      const int run = band * packed::kBandK / (kRunGroups * kGroup);
      read(scales, scales_address + run * kRunScales * 2);
      if constexpr (kZeros)
        read(this->zeros,
             stage + (brick + kFirstZeroByte + thread / 4 * kQuadZeroBytes) + run * kRunScales / 2);
      read(codes[0], codes_address + band * kBandCodeBytes);
      read(codes[1], codes_address + band * kBandCodeBytes + kGroupCodeBytes);
    }

    /// Gives each slab's A fragment, for kSlices MMAs of 16 k.
    template <int kSlices>
    CHORD_HOST_DEVICE void unpack(int first_slice, uint32_t (&batch)[kSlices][packed::kSlabs][4]) const {
      for (int i = 0; i < kSlices; ++i) {
        const int slice = first_slice + i;
        for (int slab = 0; slab < packed::kSlabs; ++slab) {
          const uint32_t word = codes[slice / 2][slice % 2 * 2 + slab];
          const int pair = slice * 16 / kGroup * packed::kSlabs + slab;
          if constexpr (kZeros) {
            Codes::dequantise(word, scales[pair], ptx::pick_bytes(this->zeros, 0, pair * 0x1111),
                              batch[i][slab]);
          } else {
            Codes::dequantise(word, scales[pair], batch[i][slab]);
          }
        }
      }
    }
  };
#endif
};

/// The format of the plain kernels.
struct Int4 : Integers<Bf16Codes, false, 32> {};

}  // namespace chord
