// The warp that streams weights.
#pragma once

#include "loaders/turns.cuh"
#include "loaders/weights.cuh"

namespace chord {

// How many steps before the end of its item a CTA claims the next: enough to hide the scheduler's latency.
constexpr int kClaimAheadSteps = 8;

template <class C, bool kGather>
CHORD_DEVICE void load_weights(const Pipeline<C>& pipe) {
  const GemmParams& p = pipe.params;
  Ring ring;
  Ring landed;
  pipe.for_each_job([&](const Job& job, int, const auto&) CHORD_INLINE {
    const JobSteps steps(job.segment);
    const int expert = ptx::uniform(job.expert), first_panel = ptx::uniform(job.segment.first_panel);
    const uint64_t policy = ptx::cache_policy(p.evict_first && ptx::uniform(job.only_tile));
    int steps_to_claim =
        ptx::uniform(job.claims_next ? max(0, steps.panels * job.segment.steps - kClaimAheadSteps) : -1);

#pragma unroll 1
    for (int panel = 0; panel < steps.panels; ++panel) {
      WeightStream<C> weights(p, expert, first_panel + panel, steps.first_step);
      const auto fill = [&](uint32_t stage) CHORD_INLINE {
        if (ptx::elect_one()) {
          pipe.stage_full(stage).arrive_expecting(WeightStream<C>::kStepBytes);
          weights.copy(pipe.stage(stage), pipe.stage_full(stage), policy);
        }
        weights.advance();
      };
      steps.for_each_turn(ring, p.stages, [&](const Turn& turn) CHORD_INLINE {
        const int turn_steps = turn.two ? 2 : 1;
        if (static_cast<uint32_t>(steps_to_claim) < turn_steps) Pipeline<C>::ask_for_claim();
        steps_to_claim -= turn_steps;
        // The gather waited for the stages to empty. So one proxy fence here orders both the consumers' reads
        // of the old weights before the bulk copies, and the gathered rows before WGMMA reads them.
        if constexpr (kGather) {
          pipe.rows_landed(landed.index).wait(landed.parity);
          landed.advance(kMaxStages);
        } else {
          wait_until_empty(pipe, turn);
        }
        ptx::fence_async_proxy();
        fill(turn.first.index);
        if (turn.two) fill(turn.last.index);
      });
    }
  });
}

}  // namespace chord
