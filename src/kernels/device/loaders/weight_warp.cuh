// The warp that streams weights.
#pragma once

#include "device/loaders/job_steps.cuh"
#include "device/loaders/weight_copies.cuh"

namespace chord {

// How many steps before the end of its item a CTA claims the next: enough to hide the scheduler's latency.
constexpr int kClaimAheadSteps = 4;

/// Gathered rows need a proxy fence before WGMMA reads them, which this warp issues for them.
enum class RowFence {
  kNone,
  kBeforeWeights,  // it shares the weights' fence, and delays them
  kAfterWeights,   // it costs a few instructions, and gives a shallow ring another step to hide latency
};

template <class C, RowFence kFence>
CHORD_DEVICE void stream_weights(const Pipeline<C>& pipe) {
  const GemmParams& p = pipe.params;
  Ring ring;
  pipe.for_each_job([&](const Job& job, int, const auto&) CHORD_INLINE {
    const JobSteps steps(job.segment);
    const int expert = ptx::uniform(job.expert), first_panel = ptx::uniform(job.segment.first_panel);
    const uint64_t policy = ptx::cache_policy(p.evict_first && ptx::uniform(job.only_tile));
    int steps_to_claim =
        ptx::uniform(job.claims_next ? max(0, steps.panels * job.segment.steps - kClaimAheadSteps) : -1);

#pragma unroll 1
    for (int panel = 0; panel < steps.panels; ++panel) {
      WeightStream<C> weights(p, expert, first_panel + panel, steps.first_step);
      if constexpr (C::Epilogue::kHasTail) {
        if (p.slice.tail_bytes != 0 && ptx::elect_one()) prefetch_tail<C>(p, expert, first_panel + panel);
      }
      steps.for_each_step(ring, p.rings.stages, [&](int) CHORD_INLINE {
        if (steps_to_claim-- == 0) Pipeline<C>::ask_for_claim();
        // The gather waited for the stage to empty. So one proxy fence here orders both the consumers' reads
        // of the old weights before the bulk copies, and the gathered rows before WGMMA reads them.
        if constexpr (kFence == RowFence::kBeforeWeights) {
          pipe.rows_landed(ring.index).wait(ring.parity);
        } else {
          pipe.stage_empty(ring.index).wait(ring.previous_parity());
        }
        ptx::fence_async_proxy();
        if (ptx::elect_one()) {
          pipe.stage_full(ring.index).arrive_expecting(WeightStream<C>::kStepBytes);
          weights.copy(pipe.weights(ring.index), pipe.stage_full(ring.index), policy);
        }
        weights.advance();
        if constexpr (kFence == RowFence::kAfterWeights) {
          pipe.rows_landed(ring.index).wait(ring.parity);
          ptx::fence_async_proxy();
          if (ptx::elect_one()) pipe.stage_full(ring.index).arrive();
        }
      });
    }
  });
}

template <class C>
CHORD_DEVICE void load_weights(const Pipeline<C>& pipe) {
  if (!pipe.params.routing.gathers) {
    stream_weights<C, RowFence::kNone>(pipe);
  } else if (pipe.params.early_weights) {
    stream_weights<C, RowFence::kAfterWeights>(pipe);
  } else {
    stream_weights<C, RowFence::kBeforeWeights>(pipe);
  }
}

}  // namespace chord
