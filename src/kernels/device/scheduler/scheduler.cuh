// The scheduler warp: claims items from the queue and posts them to the other warps as jobs.
#pragma once

#include "device/loaders/weight_copies.cuh"
#include "device/pipeline/pipeline.cuh"
#include "device/routing/expert_spans.cuh"
#include "device/scheduler/tiles.cuh"
#include "ptx/grid.cuh"

namespace chord {

template <class C>
CHORD_DEVICE void list_row_starts(const Pipeline<C>& pipe, const Tile& tile, typename C::Starts& starts) {
  constexpr int kInFlight = 2;
  const GemmParams& p = pipe.params;
  const auto route_at = [&](int slot) CHORD_INLINE {
    return p.routing.kind == RoutingParams::Kind::kChoices ? pipe.sorted_routes()[slot].route
                                                           : route_of(p, slot, tile.expert);
  };
#pragma unroll 1
  for (int first = ptx::lane(); first < round_up(tile.rows, kRowGroup); first += 32 * kInFlight) {
    int routes[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int at = first + 32 * i;
      routes[i] = at < tile.rows ? route_at(tile.first_slot + at) : -1;
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int at = first + 32 * i;
      if (at >= C::kMaxBlockM) break;
      starts.input[at] = p.routing.top_k.divide(max(routes[i], 0)) * (p.k / C::kRowChunkValues);
      const int row = p.routing.scatters ? routes[i] : tile.first_slot + at;
      starts.output[at] = routes[i] < 0 ? -1 : row * (p.columns / kChunkValues);
      if constexpr (C::kScalesRows) {
        const int source =
            p.routing.gathers ? p.routing.top_k.divide(max(routes[i], 0)) : tile.first_slot + at;
        starts.scales[at] = routes[i] < 0 ? 0 : source;
      } else if constexpr (C::kWeighsRows) {
        if (p.row_scales != nullptr) starts.scales[at] = max(routes[i], 0);
      }
    }
  }
}

/// Waits for a free slot, and hands the job to the other warps.
template <class C>
CHORD_DEVICE void post_job(const Pipeline<C>& pipe, Ring& slot, const Tile& tile, const Segment& segment,
                           bool claims_next) {
  pipe.job_done(slot.index).wait(slot.previous_parity());
  if (ptx::lane() == 0) {
    pipe.control().jobs[slot.index] = {tile.rows,      tile.expert, tile.first_slot,
                                       tile.only_tile, claims_next, segment};
  }
  list_row_starts(pipe, tile, pipe.row_starts(slot.index));
  pipe.job_ready(slot.index).arrive_as_warp();
  slot.advance(kJobSlots);
}

template <class C>
CHORD_DEVICE void schedule(const Pipeline<C>& pipe, int used_slots) {
  const GemmParams& p = pipe.params;
  Tiles tiles;
  const Partition partition(p.work, tiles.count(p, pipe.sorted_routes(), pipe.experts(), used_slots));
  // A CTA's first item is its own index. With more items than CTAs, every item makes exactly one claim,
  // which brings the queue's counter back to zero for the next launch.
  const bool claims = partition.items() > p.work.ctas.value;

  Ring slot;
  bool first_job = true;
  for (int item = blockIdx.x; item < partition.items();) {
    for (Cursor cursor = partition.open(p.work, item); cursor.steps_left > 0;) {
      const Segment segment = partition.take(p.work, cursor);
      const Tile tile = tiles.find(p, pipe.sorted_routes(), pipe.experts(), segment.tile);
      if (tile.rows == 0) continue;
      if (first_job && p.routing.gathers && ptx::elect_one())
        prefetch_weights<C>(p, tile.expert, segment, tile.only_tile);
      first_job = false;
      const bool claims_next = claims && cursor.steps_left == 0;
      post_job(pipe, slot, tile, segment, claims_next);
      // Claim late, or the queue degrades to round-robin.
      if (claims_next) Pipeline<C>::wait_to_claim();
    }
    if (!claims) break;
    if (p.link == Link::kAfterRows) ptx::wait_for_earlier_grid();  // which uses the same queue
    if (ptx::lane() == 0) item = p.work.ctas.value + atomicInc(p.queue, partition.items() - 1);
    item = ptx::uniform(item);
  }
  post_job(pipe, slot, Tile{}, Segment{}, false);
}

}  // namespace chord
