// What the packed layouts of all formats share. The packer, the loaders and the tests all use this
// definition.
//
//   weights = [expert][strip of 256 channels][step of 128 k][half of 128 channels] bricks
//
// A brick is what one warpgroup multiplies in one step. Its size and its content are the format's.
#pragma once

#include <array>
#include <cstdint>

#include "base/arithmetic.hpp"

namespace chord {

/// What the host knows of a format.
struct FormatInfo {
  const char* weights;  // these two are its key, in tables and in the C API
  const char* activations;
  const char* description;  // of its weights, in messages
  int brick_bytes;
  std::array<int, 3> group_sizes;  // of a checkpoint's scales; unused ones are 0
  const char* scale_rule;          // what a scale must be
};

/// Weights as a checkpoint or a quantiser holds them, in device memory.
struct UnpackedWeights {
  const uint8_t* codes;  // [experts, n, k], a byte each or two to a byte, low nibble first
  const void* scales;    // [experts, n, k / group_size]
  bool two_per_byte;
  int experts;
  int n;
  int k;
  int group_size;
  bool gated;
};

namespace packed {

constexpr int kGroupK = 32;  // K is a multiple of this
constexpr int kBandK = 64;   // one row of the activations' 128-byte swizzle
constexpr int kStepBands = 2;
constexpr int kStepK = kStepBands * kBandK;
constexpr int kBrickChannels = 128;
constexpr int kStripBricks = 2;
constexpr int kStripChannels = kStripBricks * kBrickChannels;
constexpr int kBrickThreads = 128;
constexpr int kThreadChannels = 4;  // adjacent, so that the epilogue needs no transpose
constexpr int kSlabs = 2;           // MMAs of 64 channels that cover a brick

/// A weight's position within its brick.
struct Position {
  int channel;
  int k;
};

/// Gated weights interleave the two halves of N, so that a thread holds two gates and their two ups.
CHORD_HOST_DEVICE constexpr int gated_source_channel(int channel, int n) {
  return channel % kThreadChannels / 2 * (n / 2) + channel / kThreadChannels * 2 + channel % 2;
}

/// The extent of one expert, with N and K padded to whole strips and steps.
struct Extent {
  int strips;
  int steps;

  CHORD_HOST_DEVICE static constexpr Extent of(int n, int k) {
    return {ceil_div(n, kStripChannels), ceil_div(k, kStepK)};
  }
  [[nodiscard]] CHORD_HOST_DEVICE constexpr int bricks_per_step() const { return kStripBricks * strips; }
  [[nodiscard]] CHORD_HOST_DEVICE constexpr int64_t expert_bricks() const {
    return int64_t{bricks_per_step()} * steps;
  }
  /// The number of the brick that holds channels from `brick * 128` and k from `step * 128`.
  [[nodiscard]] CHORD_HOST_DEVICE constexpr int64_t index(int expert, int brick, int step) const {
    return ((int64_t{expert} * strips + brick / 2) * steps + step) * 2 + brick % 2;
  }
};

/// One brick's part of the unpacked weights. Positions past N or K are not real.
struct BrickSource {
  const UnpackedWeights& weights;
  int expert;
  int first_channel;
  int first_k;

  [[nodiscard]] CHORD_HOST_DEVICE bool is_real(Position p) const {
    return first_channel + p.channel < weights.n && first_k + p.k < weights.k;
  }
  [[nodiscard]] CHORD_HOST_DEVICE uint32_t code(Position p) const {
    const int64_t at = row_of(p) * weights.k + first_k + p.k;
    return weights.two_per_byte ? weights.codes[at / 2] >> at % 2 * 4 & 15 : weights.codes[at];
  }
  /// Of its scale, in the flat array.
  [[nodiscard]] CHORD_HOST_DEVICE int64_t group(Position p) const {
    return row_of(p) * (weights.k / weights.group_size) + (first_k + p.k) / weights.group_size;
  }
  [[nodiscard]] CHORD_HOST_DEVICE int64_t row_of(Position p) const {
    const int channel = first_channel + p.channel;
    return int64_t{expert} * weights.n + (weights.gated ? gated_source_channel(channel, weights.n) : channel);
  }
};

}  // namespace packed
}  // namespace chord
