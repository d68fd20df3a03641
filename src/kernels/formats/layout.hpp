// What the packed layouts of all formats share. The packer, the loaders and the tests all use this
// definition.
//
//   expert = [strip of 256 channels][step of 128 k][half of 128 channels] bricks, then a tail
//
// A brick is what one warpgroup multiplies in one step. Its size and its content are the format's. The tail
// holds what the epilogue needs of each channel, and is often empty.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "base/row_type.hpp"

namespace chord {

/// What the host knows of a format.
struct FormatInfo {
  const char* name;     // in CHORD_GENERAL_KERNELS
  const char* weights;  // with the next, and its first group size, its key in tables and in the C API
  RowType rows;
  const char* description;  // of its weights, in messages
  int brick_bytes;
  std::array<int, 3> group_sizes;  // of a checkpoint's scales, which it stores for the first; or 0
  const char* scale_rule;          // what a scale must be
  const char* scales;              // their type in a checkpoint
  bool has_global_scale = false;   // a second scale, in FP32, for each expert or each channel
  bool has_zeros = false;          // a zero point for each scale
  bool reorders_rows = false;      // it takes them in the order of packed::reordered_source()
  int safe_steps = 8;              // of FP8 sums: see pipeline/promotion.hpp
  int max_fp8_k = 16384;           // beyond it, what a high part leaves behind uses up the safe range

  [[nodiscard]] constexpr const char* activations() const { return name_of(rows); }

  [[nodiscard]] constexpr int scale_bytes() const {
    return std::string_view(scales).find("16") != std::string_view::npos ? 2 : 1;
  }

  /// Whether the epilogue multiplies each channel by a number of its own.
  [[nodiscard]] constexpr bool has_channel_scale() const { return has_global_scale || rows == RowType::kFp8; }
};

template <class Format>
constexpr bool kHasChannelScale = Format::kInfo.has_channel_scale();

/// Whether each expert needs either the format's Band or its slower FullBand.
template <class Format, class = void>
constexpr bool kHasFullBand = false;
template <class Format>
constexpr bool kHasFullBand<Format, std::void_t<typename Format::FullBand>> = true;

/// Whether a step's two parts are the slabs, each with all its k, in place of bands.
template <class Band, class = void>
constexpr bool kIsSlab = false;
template <class Band>
constexpr bool kIsSlab<Band, std::enable_if_t<Band::kIsSlab>> = true;

/// So that the epilogue can fold a format's power of two into it.
constexpr float kGlobalScaleLimit = 0x1p64F;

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
  bool interleaved;           // gate and up rows alternate
  const float* bias;          // [experts, n], or null
  const float* global_scale;  // [experts], [experts, n], or null
  bool global_scale_per_channel;
  const uint8_t* zeros;  // shaped as the scales, or null
};

namespace packed {

constexpr int kGroupK = 32;  // K is a multiple of this
constexpr int kBandK = 64;   // what a thread reads of a brick at once
constexpr int kStepBands = 2;
constexpr int kStepK = kStepBands * kBandK;
constexpr int kBrickChannels = 128;
constexpr int kStripBricks = 2;
constexpr int kStripChannels = kStripBricks * kBrickChannels;
constexpr int kBrickThreads = 128;
constexpr int kThreadChannels = 4;  // adjacent, so that the epilogue needs no transpose
constexpr int kSlabs = 2;           // MMAs of 64 channels that cover a brick

/// Which value of a row lies at this place of the reordered row. Of each 16 places, a thread's FP8 fragment
/// meets four adjacent ones. This order gives it one whole group of 32 in each step.
CHORD_HOST_DEVICE constexpr int reordered_source(int place) {
  return place / kStepK * kStepK + place / 4 % 4 * kGroupK + place % kStepK / 16 * 4 + place % 4;
}

/// A weight's position within its brick.
struct Position {
  int channel;
  int k;
};

/// The checkpoint's row for a packed channel. Of gated weights, a thread holds two gates and their two ups.
CHORD_HOST_DEVICE constexpr int64_t source_row(const UnpackedWeights& weights, int expert, int channel) {
  const int64_t first = int64_t{expert} * weights.n;
  if (!weights.gated) return first + channel;
  const int is_up = channel % kThreadChannels / 2;
  const int column = channel / kThreadChannels * 2 + channel % 2;
  return first + (weights.interleaved ? 2 * column + is_up : is_up * (weights.n / 2) + column);
}

/// Code `index` of the flat array.
CHORD_HOST_DEVICE constexpr uint32_t code_at(const UnpackedWeights& weights, int64_t index) {
  return weights.two_per_byte ? weights.codes[index / 2] >> index % 2 * 4 & 15 : weights.codes[index];
}

/// The extent of one expert, with N and K padded to whole strips and steps.
struct Extent {
  int strips;
  int steps;

  CHORD_HOST_DEVICE static constexpr Extent of(int n, int k) {
    return {ceil_div(n, kStripChannels), ceil_div(k, kStepK)};
  }
  [[nodiscard]] CHORD_HOST_DEVICE constexpr int bricks_per_step() const { return kStripBricks * strips; }
  [[nodiscard]] CHORD_HOST_DEVICE constexpr int channels() const { return strips * kStripChannels; }
  [[nodiscard]] CHORD_HOST_DEVICE constexpr int64_t expert_bricks() const {
    return int64_t{bricks_per_step()} * steps;
  }
  /// The number of the brick that holds channels from `brick * 128` and k from `step * 128`.
  [[nodiscard]] CHORD_HOST_DEVICE constexpr int64_t index(int expert, int brick, int step) const {
    return ((int64_t{expert} * strips + brick / 2) * steps + step) * 2 + brick % 2;
  }
};

/// An expert's bytes. Its tail is an FP32 scale for each packed channel, then an FP32 bias for each. Either
/// may be missing, and then has an offset of 0.
struct Slice {
  int64_t bytes;
  int64_t scales;
  int64_t biases;
  int tail_bytes;

  static constexpr Slice of(const FormatInfo& format, Extent extent, bool has_bias) {
    const int64_t bricks = extent.expert_bricks() * format.brick_bytes;
    const int array = static_cast<int>(sizeof(float)) * extent.channels();
    const int scale_bytes = format.has_channel_scale() ? array : 0;
    const int tail = scale_bytes + (has_bias ? array : 0);
    return {bricks + tail, scale_bytes != 0 ? bricks : 0, has_bias ? bricks + scale_bytes : 0, tail};
  }
};

/// One brick's part of the unpacked weights. Positions past N or K are not real.
struct BrickSource {
  const UnpackedWeights& weights;
  int expert;
  int first_channel;
  int first_k;
  const float* channel_scales;  // of the brick's channels, as the tail has them

  [[nodiscard]] CHORD_HOST_DEVICE bool is_real(Position p) const {
    return first_channel + p.channel < weights.n && first_k + p.k < weights.k;
  }
  [[nodiscard]] CHORD_HOST_DEVICE uint32_t code(Position p) const {
    return code_at(weights, row_of(p) * weights.k + first_k + p.k);
  }
  /// Of its scale, in the flat array.
  [[nodiscard]] CHORD_HOST_DEVICE int64_t group(Position p) const {
    return row_of(p) * (weights.k / weights.group_size) + (first_k + p.k) / weights.group_size;
  }
  [[nodiscard]] CHORD_HOST_DEVICE int64_t row_of(Position p) const {
    return source_row(weights, expert, first_channel + p.channel);
  }
};

/// A worker's part of a job that several share: every `count`-th item from `first`.
struct Worker {
  int first;
  int count;

  /// Whether `test(i)` holds for any i under `items`. Every worker must call it.
  template <class Test>
  [[nodiscard]] CHORD_HOST_DEVICE bool any(int items, Test test) const {
    bool found = false;
#ifdef __CUDA_ARCH__
    for (int i = first; i < items; i += count) found = found || test(i);
    return __syncthreads_or(found) != 0;
#else
    for (int i = 0; i < items; ++i) found = found || test(i);
    return found;
#endif
  }
};

}  // namespace packed
}  // namespace chord
