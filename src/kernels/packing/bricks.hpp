// Packing, as work that a block of threads shares, or that one thread of the host does alone.
#pragma once

#include "formats/layout.hpp"

namespace chord {

/// The brick of this step and these 128 channels. The first step also fills their part of the tail.
template <class Format>
CHORD_HOST_DEVICE void pack_brick(const UnpackedWeights& weights, const packed::Slice& slice, int expert,
                                  int brick, int step, uint8_t* destination, packed::Worker worker) {
  uint8_t* own = destination + expert * slice.bytes;
  const int first_channel = brick * packed::kBrickChannels;
  Format::pack({weights, expert, first_channel, step * packed::kStepK},
               own + packed::Extent::of(weights.n, weights.k).index(0, brick, step) * Format::kBrickBytes,
               worker);
  if (step != 0) return;
  for (int channel = first_channel + worker.first; channel < first_channel + packed::kBrickChannels;
       channel += worker.count) {
    const bool is_real = channel < weights.n;
    const int64_t row = packed::source_row(weights, expert, channel);
    if (slice.scales != 0) {
      reinterpret_cast<float*>(own + slice.scales)[channel] =
          is_real ? weights.global_scale[weights.global_scale_per_channel ? row : expert] * Format::kUnfold
                  : 0;
    }
    if (slice.biases != 0)
      reinterpret_cast<float*>(own + slice.biases)[channel] = is_real ? weights.bias[row] : 0;
  }
}

}  // namespace chord
