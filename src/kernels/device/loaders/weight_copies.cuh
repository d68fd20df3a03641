// Copies of packed weights: one linear bulk copy per strip of the packed layout, with no tensor map.
#pragma once

#include "device/pipeline/pipeline.cuh"
#include "ptx/copy.cuh"

namespace chord {

/// The weights of one block_n panel, from some step on.
template <class C>
class WeightStream {
 public:
  static constexpr int kCopies = ceil_div(C::kBlockN, packed::kStripChannels);
  static constexpr int kStepBytes = C::kBricks * C::kBrickBytes;
  static constexpr int kCopyBytes = kStepBytes / kCopies;

  CHORD_DEVICE WeightStream(const GemmParams& p, int expert, int panel, int step) {
#pragma unroll
    for (int i = 0; i < kCopies; ++i) {
      // A wide panel may reach past the last channel: it reads valid weights again and stores nothing.
      int brick = panel * C::kBricks + 2 * i;
      if (i > 0 && brick >= p.extent.bricks_per_step()) brick = 0;
      from_[i] = p.weights + p.extent.index(expert, brick, step) * C::kBrickBytes;
      if constexpr (C::Epilogue::kHasTail) from_[i] += expert * p.slice.tail_bytes;
    }
  }

  CHORD_DEVICE void copy(uint32_t stage, ptx::Barrier done, uint64_t policy) const {
#pragma unroll
    for (int i = 0; i < kCopies; ++i)
      ptx::bulk_copy(stage + i * kCopyBytes, from_[i], kCopyBytes, done, policy);
  }

  CHORD_DEVICE void prefetch(uint64_t policy) const {
#pragma unroll
    for (const uint8_t* from : from_) ptx::prefetch_bulk(from, kCopyBytes, policy);
  }

  CHORD_DEVICE void advance() {
#pragma unroll
    for (const uint8_t*& from : from_) from += packed::kStripBricks * C::kBrickBytes;
  }

 private:
  const uint8_t* from_[kCopies];
};

/// Sends a panel's part of the tail to L2, so that the epilogue does not wait for memory.
template <class C>
CHORD_DEVICE void prefetch_tail(const GemmParams& p, int expert, int panel) {
  const int first = panel * C::kBlockN, channels = p.extent.channels();
  const uint8_t* own = p.weights + (expert + 1) * p.slice.bytes + first * sizeof(float);
#pragma unroll 1
  for (int from_end = p.slice.tail_bytes; from_end > 0; from_end -= channels * sizeof(float))
    ptx::prefetch_bulk(own - from_end, min(C::kBlockN, channels - first) * sizeof(float),
                       ptx::cache_policy(false));
}

/// A stage's weights may have to wait for gathered rows to land. At the start of the kernel nothing hides
/// that delay, so the first steps are sent on their way to L2 beforehand.
template <class C>
CHORD_DEVICE void prefetch_weights(const GemmParams& p, int expert, const Segment& segment, bool only_tile) {
  constexpr int kSteps = 2;
  const uint64_t policy = ptx::cache_policy(p.evict_first && only_tile);
  WeightStream<C> weights(p, expert, segment.first_panel, segment.first_step);
#pragma unroll 1
  for (int steps = min(segment.steps, kSteps); steps > 0; --steps, weights.advance())
    weights.prefetch(policy);
}

}  // namespace chord
