// The warp that drives the copy engine: weights always, and activations where their rows are adjacent.
#pragma once

#include "loaders/weights.cuh"

namespace chord {

// How many steps before the end of its item a CTA claims the next: enough to hide the scheduler's latency.
constexpr int kClaimAheadSteps = 8;

/// Rows past the tile's end are multiplied but never stored; those past the tensor's read as zeros.
CHORD_DEVICE void copy_adjacent_rows(const GemmParams& p, uint32_t to, int first_row, int rows, int step,
                                     ptx::Barrier done) {
  int row = 0;
#pragma unroll 1
  for (; row + kTallBoxRows <= rows; row += kTallBoxRows) {
    ptx::tensor_copy(to + row * kStageRowBytes, &p.tall_boxes, step * packed::kStepK, first_row + row, done);
  }
#pragma unroll 1
  for (; row < rows; row += kShortBoxRows) {
    ptx::tensor_copy(to + row * kStageRowBytes, &p.short_boxes, step * packed::kStepK, first_row + row, done);
  }
}

template <class C>
CHORD_DEVICE void load_job(const Pipeline<C>& pipe, const Job& job, Ring& ring) {
  const GemmParams& p = pipe.params;
  const Segment& segment = job.segment;
  const uint64_t policy = ptx::cache_policy(job.only_tile);
  const int rows = round_up(job.rows, kRowGroup), first_row = job.first_row;
  const int job_steps = segment.panels * segment.steps;
  const int row_steps = p.gather ? 0 : pipe.steps_loading_rows(job_steps);
  const int claim_at = job.claims_next ? max(0, job_steps - kClaimAheadSteps) : -1;

#pragma unroll 1
  for (int panel = segment.first_panel, loaded = 0; loaded < job_steps; ++panel) {
    WeightStream<C> weights(p, job.expert, panel, segment.first_step);
#pragma unroll 1
    for (int step = segment.first_step, end = step + segment.steps; step < end; ++step, ++loaded) {
      if (loaded == claim_at) pipe.claim().arrive();
      // The gather waited for the stage to empty. So one proxy fence here orders both the consumers' reads
      // of the old weights before the bulk copy, and the gathered rows before WGMMA reads them.
      if (p.gather) {
        pipe.rows_landed(ring.index).wait(ring.parity);
      } else {
        pipe.stage_empty(ring.index).wait(ring.previous_parity());
      }
      ptx::fence_async_proxy();

      const ptx::Barrier full = pipe.stage_full(ring.index);
      const uint32_t stage = pipe.stage(ring.index);
      const bool with_rows = loaded < row_steps;
      full.arrive_expecting(WeightStream<C>::kStepBytes + (with_rows ? rows * kStageRowBytes : 0));
      weights.copy_step(stage, full, policy);
      if (with_rows) copy_adjacent_rows(p, stage + C::kRowsOffset, first_row, rows, step, full);
      ring.advance(p.stages);
    }
  }
}

template <class C>
CHORD_DEVICE void load_in_bulk(const Pipeline<C>& pipe) {
  Ring ring;  // elect.sync picks the same lane every time
  pipe.for_each_job([&](const Job& job, int, const int32_t*) CHORD_INLINE {
    if (ptx::elect_one()) load_job(pipe, job, ring);
  });
}

}  // namespace chord
