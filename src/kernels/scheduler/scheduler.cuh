// The scheduler warp: claims items from the queue and posts them to the other warps as jobs.
#pragma once

#include "gemm/pipeline.cuh"
#include "loaders/weights.cuh"
#include "routing/front_end.cuh"
#include "scheduler/tiles.cuh"

namespace chord {

/// Waits for a free slot, lets `fill(job, output_rows)` write it, and hands it to the other warps.
template <class C, class Fill>
CHORD_DEVICE void post_job(const Pipeline<C>& pipe, Ring& slot, Fill fill) {
  pipe.job_done(slot.index).wait(slot.previous_parity());
  fill(pipe.control().jobs[slot.index], pipe.output_rows(slot.index));
  pipe.job_ready(slot.index).arrive_as_warp();
  slot.advance(kJobSlots);
}

template <class C>
CHORD_DEVICE void list_output_rows(const GemmParams& p, const Tile& tile, int32_t* output_rows) {
  constexpr int kInFlight = 2;
#pragma unroll 1
  for (int first = ptx::lane(); first < round_up(tile.rows, kRowGroup); first += 32 * kInFlight) {
    int rows[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int at = first + 32 * i;
      rows[i] = at < tile.rows ? output_row_of(p, tile.first_slot + at, tile.expert) : -1;
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (first + 32 * i < C::kMaxBlockM) output_rows[first + 32 * i] = rows[i];
    }
  }
}

template <class C>
CHORD_DEVICE void schedule(const Pipeline<C>& pipe) {
  const GemmParams& p = pipe.params;
  const TileIndex index(pipe.experts(), p.experts);
  // Only overlapping offsets can give more tiles than this; the unit count must not overflow.
  const Partition partition(p.work, min(index.tiles(), p.work.panels.divide(INT_MAX - (1 << 24))));
  // A CTA's first item is its own index. With more items than CTAs, every item makes exactly one claim,
  // which brings the queue's counter back to zero for the next launch.
  const bool claims = partition.items() > p.work.ctas.value;

  Ring slot;
  uint32_t claim_parity = 0;
  bool first_job = true;
  for (int item = blockIdx.x; item < partition.items();) {
    for (Cursor cursor = partition.open(p.work, item); cursor.steps_left > 0;) {
      post_job(pipe, slot, [&](Job& job, int32_t* output_rows) CHORD_INLINE {
        const Segment segment = partition.take(p.work, cursor);
        if (ptx::lane() == 0) job.segment = segment;
        const Tile tile = index.find(pipe.experts(), p.experts, segment.tile);
        if (ptx::lane() == 0) {
          job.rows = tile.rows;
          job.expert = tile.expert;
          job.first_row = tile.first_slot;
          job.only_tile = tile.only_tile;
          job.claims_next = claims && cursor.steps_left == 0;
          if (first_job && p.gather) prefetch_weights<C>(p, job);
        }
        first_job = false;
        list_output_rows<C>(p, tile, output_rows);
      });
    }
    if (!claims) break;
    // Claim late, or the queue degrades to round-robin.
    pipe.claim().wait(claim_parity);
    claim_parity ^= 1;
    if (ptx::lane() == 0) item = p.work.ctas.value + atomicInc(p.queue, partition.items() - 1);
    item = ptx::uniform(item);
  }
  post_job(pipe, slot, [](Job& job, int32_t*) CHORD_INLINE {
    if (ptx::lane() == 0) job.rows = 0;
  });
}

}  // namespace chord
