// Copies of packed weights: one linear bulk copy per panel of the packed layout, with no tensor map.
#pragma once

#include "gemm/pipeline.cuh"
#include "ptx/copy.cuh"

namespace chord {

/// The weights of one block_n panel, from some step on.
template <class C>
class WeightStream {
 public:
  static constexpr int kCopies = ceil_div(C::kBlockN, packed::kPanelChannels);
  static constexpr int kStepBytes = C::kBricks * packed::kBrickBytes;
  static constexpr int kCopyBytes = kStepBytes / kCopies;

  CHORD_DEVICE WeightStream(const GemmParams& p, int expert, int panel, int step) {
#pragma unroll
    for (int i = 0; i < kCopies; ++i) {
      // A wide panel may reach past the last channel: it reads valid weights again and stores nothing.
      int brick = panel * C::kBricks + 2 * i;
      if (i > 0 && brick >= p.extent.bricks_per_step()) brick = 0;
      from_[i] = p.weights + p.extent.offset(expert, brick, step);
    }
  }

  CHORD_DEVICE void copy_step(uint32_t stage, ptx::Barrier done, uint64_t policy) {
#pragma unroll
    for (int i = 0; i < kCopies; ++i) {
      ptx::bulk_copy(stage + i * kCopyBytes, from_[i], kCopyBytes, done, policy);
      from_[i] += packed::kPanelStepBytes;
    }
  }

  CHORD_DEVICE void prefetch_step(uint64_t policy) {
#pragma unroll
    for (int i = 0; i < kCopies; ++i) {
      ptx::prefetch_bulk(from_[i], kCopyBytes, policy);
      from_[i] += packed::kPanelStepBytes;
    }
  }

 private:
  const uint8_t* from_[kCopies];
};

/// A stage's weights are requested only after its gathered rows have landed. At the start of the kernel
/// nothing hides that delay, so the first steps are sent on their way to L2 beforehand.
template <class C>
CHORD_DEVICE void prefetch_weights(const GemmParams& p, const Job& job) {
  constexpr int kSteps = 4;
  const uint64_t policy = ptx::cache_policy(job.only_tile);
  WeightStream<C> weights(p, job.expert, job.segment.first_panel, job.segment.first_step);
#pragma unroll 1
  for (int steps = min(job.segment.steps, kSteps); steps > 0; --steps) weights.prefetch_step(policy);
}

}  // namespace chord
