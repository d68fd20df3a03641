// Prefetches that shorten the chain of cache misses from the launch to the first MMA.
#pragma once

#include "device/pipeline/params.hpp"
#include "ptx/copy.cuh"

namespace chord {

/// One warp of each CTA shares out the start of a buffer: in a small batch, that is all of it.
CHORD_DEVICE void prefetch_start(const void* buffer, int64_t bytes) {
  constexpr int kCacheLineBytes = 128;
  const int offset = (ptx::lane() * gridDim.x + blockIdx.x) * kCacheLineBytes;
  if (offset < bytes) ptx::prefetch_line(static_cast<const uint8_t*>(buffer) + offset);
}

/// Memory would be idle until the routing is known. So the first steps of some strips are fetched on the
/// guess that their experts have rows.
template <class C>
CHORD_DEVICE void prefetch_strips(const GemmParams& p) {
  const int strip = ptx::lane() * gridDim.x + blockIdx.x;
  if (strip >= p.warm_strips) return;
  const uint8_t* start =
      p.weights + int64_t{strip} * p.extent.steps * (packed::kStripBricks * C::kBrickBytes);
  if constexpr (C::Epilogue::kHasTail) start += strip / p.extent.strips * p.slice.tail_bytes;
  ptx::prefetch_bulk(start, p.warm_bytes, ptx::cache_policy(false));
}

template <class C>
CHORD_DEVICE void warm_up_caches(const GemmParams& p) {
  const RoutingParams& r = p.routing;
  if (r.used_slots != nullptr) {
    prefetch_start(r.labels, int64_t{4} * r.label_count);
    prefetch_start(r.sorted_ids, int64_t{4} * r.slots);
  }
  if (p.link != Link::kAfterRows) prefetch_start(p.x, int64_t{value_bytes(C::kRowType)} * p.input_rows * p.k);
  if (!r.gathers && ptx::lane() == 0) {
    ptx::prefetch_tensor_map(&p.tall_boxes);
    ptx::prefetch_tensor_map(&p.short_boxes);
  }
  prefetch_strips<C>(p);
}

}  // namespace chord
