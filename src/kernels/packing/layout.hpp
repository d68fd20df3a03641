// The packed weight layout. The packer, the loaders and the tests' unpacker all use this definition.
//
//   weights = [expert][panel of 256 channels][step of 128 k][half of 128 channels] bricks
//   brick   = codes [scale group][thread][word], then scales [band of 64 k][quad][word]
//
// A brick is what one warpgroup multiplies in one step, in the order of the MMA's A fragment.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define CHORD_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define CHORD_HOST_DEVICE inline
#endif

namespace chord {

CHORD_HOST_DEVICE constexpr int ceil_div(int value, int divisor) { return (value + divisor - 1) / divisor; }
CHORD_HOST_DEVICE constexpr int round_up(int value, int unit) { return ceil_div(value, unit) * unit; }

namespace packed {

constexpr int kGroupK = 32;  // weights that share a scale
constexpr int kBandK = 64;   // one row of the activations' 128-byte swizzle
constexpr int kStepBands = 2;
constexpr int kStepK = kStepBands * kBandK;
constexpr int kBrickChannels = 128;
constexpr int kPanelChannels = 256;
constexpr int kBrickThreads = 128;
constexpr int kThreadChannels = 4;  // adjacent, so that the epilogue needs no transpose
constexpr int kSlabs = 2;           // MMAs of 64 channels that cover a brick
constexpr int kGroupCodeBytes = kBrickChannels * kGroupK / 2;
constexpr int kBandCodeBytes = kBandK / kGroupK * kGroupCodeBytes;
constexpr int kBandScales = kBandK / kGroupK * kBrickChannels;
constexpr int kBrickCodeBytes = kStepBands * kBandCodeBytes;
constexpr int kBrickBytes = kBrickCodeBytes + kStepBands * kBandScales * 2;
constexpr int kPanelStepBytes = 2 * kBrickBytes;
constexpr int kZeroCode = 8;

// A nibble in bits 0-3 of a BF16 number is code * 2^-133, and in bits 4-7 code * 2^-129. Even channels
// use the first and odd channels the second; their stored scales bring both to code * scale * 2^-32.
constexpr float kEvenScaleFold = 0x1p101F;
constexpr float kOddScaleFold = 0x1p97F;
constexpr float kScaleLimit = 0x1p27F;  // folding overflows from here on

/// A weight's position within its brick.
struct Position {
  int channel;
  int k;
};

/// The weight that nibble `nibble` of the brick's 32-bit code word `word` holds.
CHORD_HOST_DEVICE constexpr Position code_position(int word, int nibble) {
  const int group = word / (kGroupCodeBytes / 4);
  const int thread = word / 4 % kBrickThreads;
  const int mma = word / 2 % 2;
  const int slab = word % 2;
  const int fragment_register = nibble % 4;
  return {thread / 4 * kThreadChannels + slab * 2 + fragment_register % 2,
          group * kGroupK + mma * 16 + fragment_register / 2 * 8 + thread % 4 * 2 + nibble / 4};
}

/// The first weight that the brick's 16-bit scale `index` applies to.
CHORD_HOST_DEVICE constexpr Position scale_position(int index) {
  return {index % kBandScales / 8 * kThreadChannels + index % kThreadChannels,
          index / kBandScales * kBandK + index / kThreadChannels % 2 * kGroupK};
}

/// Gated weights interleave the two halves of N, so that a thread holds two gates and their two ups.
CHORD_HOST_DEVICE constexpr int gated_source_channel(int channel, int n) {
  return channel % kThreadChannels / 2 * (n / 2) + channel / kThreadChannels * 2 + channel % 2;
}

/// The extent of one expert, with N and K padded to whole panels and steps.
struct Extent {
  int panels;
  int steps;

  CHORD_HOST_DEVICE static constexpr Extent of(int n, int k) {
    return {ceil_div(n, kPanelChannels), ceil_div(k, kStepK)};
  }
  [[nodiscard]] CHORD_HOST_DEVICE constexpr int bricks_per_step() const { return 2 * panels; }
  [[nodiscard]] CHORD_HOST_DEVICE constexpr int64_t expert_bytes() const {
    return int64_t{panels} * steps * kPanelStepBytes;
  }
  /// Byte offset of the brick that holds channels from `brick * 128` and k from `step * 128`.
  [[nodiscard]] CHORD_HOST_DEVICE constexpr int64_t offset(int expert, int brick, int step) const {
    return (((int64_t{expert} * panels + brick / 2) * steps + step) * 2 + brick % 2) * kBrickBytes;
  }
};

}  // namespace packed
}  // namespace chord
