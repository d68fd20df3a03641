// Packing, as work that a block of threads shares, or that one thread of the host does alone.
#pragma once

#include "formats/layout.hpp"

namespace chord {

/// One packed channel's part of the tail, which comes before the bricks.
template <class Format>
CHORD_HOST_DEVICE void pack_tail(const UnpackedWeights& weights, const packed::Slice& slice, int expert,
                                 int channel, uint8_t* destination) {
  uint8_t* own = destination + expert * slice.bytes;
  const bool is_real = channel < weights.n;
  const int64_t row = packed::source_row(weights, expert, channel);
  if constexpr (kHasChannelScale<Format>)
    reinterpret_cast<float*>(own + slice.scales)[channel] = is_real ? Format::channel_scale(weights, row) : 0;
  if (slice.biases != 0)
    reinterpret_cast<float*>(own + slice.biases)[channel] = is_real ? weights.bias[row] : 0;
}

/// The brick of this step and these 128 channels.
template <class Format>
CHORD_HOST_DEVICE void pack_brick(const UnpackedWeights& weights, const packed::Slice& slice, int expert,
                                  int brick, int step, uint8_t* destination, packed::Worker worker) {
  uint8_t* own = destination + expert * slice.bytes;
  const int first_channel = brick * packed::kBrickChannels;
  Format::pack({weights, expert, first_channel, step * packed::kStepK,
                reinterpret_cast<const float*>(own + slice.scales) + first_channel},
               own + packed::Extent::of(weights.n, weights.k).index(0, brick, step) * Format::kBrickBytes,
               worker);
}

}  // namespace chord
