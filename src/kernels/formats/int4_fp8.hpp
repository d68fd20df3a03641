// Symmetric INT4 for the FP8 tensor cores. A weight is code * scale, rounded once to E4M3.
//
//   brick = codes [slab][64 k][thread][32 k][channel] words, then scales [slab][quad][group][channel] in FP16
//
// A power of two near a channel's largest scale goes to the epilogue. A table of a scale's multiples pays
// only if it serves all 32 weights that a thread has of a channel in a step. So groups of 32 need reordered
// rows, and the main loop takes a slab at a time, to hold two tables and not four.
#pragma once

#include "formats/int4.hpp"

#ifdef __CUDACC__
#include "formats/multiples.cuh"
#endif

namespace chord {

/// kGroup weights share a scale.
template <int kGroup>
struct Int4Fp8 {
  using Exact = Integers<Bf16Codes, false, kGroup>;  // takes the same checkpoints

  static constexpr int kStepGroups = packed::kStepK / kGroup;
  static constexpr int kBrickCodeBytes = Exact::kBrickCodeBytes;
  static constexpr int kBrickBytes = Exact::kBrickBytes;
  static constexpr int kSlabScaleBytes = (kBrickBytes - kBrickCodeBytes) / packed::kSlabs;
  static constexpr int kTopExponent = 4;  // of a channel's largest stored scale

  static constexpr FormatInfo kInfo{kGroup == 32 ? "int4-fp8" : "int4-g128-fp8",
                                    Exact::kInfo.weights,
                                    RowType::kFp8,
                                    Exact::kInfo.description,
                                    kBrickBytes,
                                    Exact::kInfo.group_sizes,
                                    Exact::kInfo.scale_rule,
                                    Exact::kInfo.scales,
                                    false,
                                    false,
                                    /*reorders_rows=*/kStepGroups > 1,
                                    /*safe_steps=*/6,  // its products have more bits to lose than MXFP4's
                                    /*max_fp8_k=*/8192};

#ifdef __CUDACC__
  // Packing. A `row` is one of the checkpoint's.

  CHORD_HOST_DEVICE static bool holds_scale(const UnpackedWeights& weights, int64_t group) {
    return Exact::holds_scale(weights, group);
  }

  /// Whether `test(multiple)` holds for any of `count` weights from `first` of the flat array.
  template <class Test>
  CHORD_HOST_DEVICE static bool has_multiple(const UnpackedWeights& weights, int64_t first, int count,
                                             Test test) {
    for (int i = 0; i < count; ++i) {
      if (test(static_cast<int>(packed::code_at(weights, first + i)) - Exact::kZeroCode)) return true;
    }
    return false;
  }

  /// What the row's stored scales count. Empty groups have no say: their scale may be anything.
  CHORD_HOST_DEVICE static float unit_of(const UnpackedWeights& weights, int64_t row) {
    const int size = weights.group_size, groups = weights.k / size;
    float largest = 0;
    for (int64_t group = row * groups; group < (row + 1) * groups; ++group) {
      const float scale = fabsf(Exact::scale_of(weights, group));
      if (scale > largest && has_multiple(weights, group * size, size, [](int m) { return m != 0; }))
        largest = scale;
    }
    return largest == 0 ? 1 : ldexpf(1, ilogbf(largest) - kTopExponent);
  }

  /// It is negative if the row has a -8, which is how pack() learns what table the expert needs.
  CHORD_HOST_DEVICE static float channel_scale(const UnpackedWeights& weights, int64_t row) {
    const bool has_minus_eight =
        has_multiple(weights, row * weights.k, weights.k, [](int m) { return m == -8; });
    return has_minus_eight ? -unit_of(weights, row) : unit_of(weights, row);
  }

  /// How many of the row's groups have a weight that is rounded further, for being subnormal in E4M3.
  CHORD_HOST_DEVICE static int rounded_groups(const UnpackedWeights& weights, int64_t row) {
    constexpr float kLeastNormal = 0x1p-6F;
    const int size = weights.group_size, groups = weights.k / size;
    const float unit = unit_of(weights, row);
    int count = 0;
    for (int64_t group = row * groups; group < (row + 1) * groups; ++group) {
      const float scale = Exact::scale_of(weights, group) / unit;
      const auto loses_bits = [&](int multiple) {
        const float weight = multiple * scale;
        if (weight == 0) return false;
        const int exponent = ilogbf(weight);
        const auto rounded = [](float value) { return static_cast<float>(__nv_fp8_e4m3(value)); };
        return rounded(weight) != ldexpf(rounded(ldexpf(weight, -exponent)), exponent);
      };
      count += fabsf(scale) < kLeastNormal && has_multiple(weights, group * size, size, loses_bits) ? 1 : 0;
    }
    return count;
  }

  /// Weights that are not real become zero.
  CHORD_HOST_DEVICE static void pack(const packed::BrickSource& source, uint8_t* brick,
                                     packed::Worker worker) {
    const bool needs_sixteen = worker.any(
        source.weights.n, [&](int i) { return source.channel_scales[i - source.first_channel] < 0; });
    const auto scale_at = [&](packed::Position p) {
      if (!source.is_real(p)) return 0.0F;
      const float scale = Exact::scale_of(source.weights, source.group(p)) / source.channel_scales[p.channel];
      return fabsf(scale) < (2 << kTopExponent) ? scale : 0;  // only an empty group's can be more
    };
    auto* words = reinterpret_cast<uint32_t*>(brick);
    for (int word = worker.first; word < kBrickCodeBytes / 4; word += worker.count) {
      const int thread = word / 4 % packed::kBrickThreads, load = word / 4 / packed::kBrickThreads;
      const int channel = thread / 4 * packed::kThreadChannels + load / 2 * 2 + word % 2;
      const auto position = [&](int i) -> packed::Position {
        const int place = load % 2 * packed::kBandK + word / 2 % 2 * 32 + i / 4 * 16 + thread % 4 * 4 + i % 4;
        return {channel, kStepGroups > 1 ? packed::reordered_source(place) : place};
      };
      const int sign = scale_at(position(0)) < 0 ? -1 : 1;
      uint32_t bits = 0;
      for (int i = 0; i < 8 && source.is_real(position(0)); ++i) {
        const int multiple = static_cast<int>(source.code(position(i))) - Exact::kZeroCode;
        bits |=
            needs_sixteen ? SixteenMultiples::bits(i, multiple) : FifteenMultiples::bits(i, sign * multiple);
      }
      words[word] = bits;
    }
    for (int pair = worker.first; pair < (kBrickBytes - kBrickCodeBytes) / 4; pair += worker.count) {
      const int slab = pair / (kSlabScaleBytes / 4), slot = pair % (kSlabScaleBytes / 4);
      const int channel = slot / kStepGroups * packed::kThreadChannels + 2 * slab,
                k = slot % kStepGroups * kGroup;
      const uint32_t scales = round_pair<RowType::kFp16>(scale_at({channel, k}), scale_at({channel + 1, k}));
      words[kBrickCodeBytes / 4 + pair] =
          needs_sixteen ? scales | SixteenMultiples::kMark : scales & 0x7fff7fff & ~SixteenMultiples::kMark;
    }
  }

  // The main loop.

  /// One thread's part of a brick's slab, which takes the place of a band.
  template <class Multiples>
  struct Slab {
    static constexpr bool kIsSlab = true;

    uint32_t scales;
    uint32_t codes[2][4];

    /// The brick lies `brick` bytes into the stage. Tests read the host's memory in place of shared memory.
    template <class Read = ptx::SharedWords>
    CHORD_HOST_DEVICE void load(uint32_t stage, uint32_t brick, uint32_t thread, int slab, Read read = {}) {
      const uint32_t first_code = brick + thread * sizeof(codes[0]),
                     first_scale = brick + kBrickCodeBytes + thread * kStepGroups / 4 * sizeof(scales);
      read(scales, stage + first_scale + slab * kSlabScaleBytes);
      for (int i = 0; i < 2; ++i)
        read(codes[i], stage + first_code + (2 * slab + i) * Exact::kGroupCodeBytes);
    }

    /// Gives the A fragments of kPairs pairs of MMAs, each of 32 k.
    template <int kPairs>
    CHORD_HOST_DEVICE void unpack(int first_pair, uint32_t (&batch)[kPairs][2][4]) const {
      for (int channel = 0; channel < 2; ++channel) {
        const Multiples multiples(scales, channel);
        for (int mma = 0; mma < 2 * kPairs; ++mma) {
          const uint32_t word = codes[first_pair + mma / 2][mma % 2 * 2 + channel];
          for (int half = 0; half < 2; ++half)
            batch[mma / 2][mma % 2][2 * half + channel] = multiples.look_up(word, half);
        }
      }
    }
  };

  using Band = Slab<FifteenMultiples>;
  using FullBand = Slab<SixteenMultiples>;

  /// All bricks of an expert give the same answer. So an expert can move, or be packed again, under a graph.
  template <class Read = ptx::SharedWords>
  CHORD_HOST_DEVICE static bool needs_full_band(uint32_t brick, Read read = {}) {
    uint32_t scales = 0;
    read(scales, brick + kBrickCodeBytes);
    return (scales & SixteenMultiples::kMark) != 0;
  }
#endif
};

}  // namespace chord
