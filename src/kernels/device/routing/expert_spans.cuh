// Turns each routing layout into the same two answers: which slots an expert spans, and which route a
// slot holds. Every value read from the routing is clamped or checked before it is used as an index.
#pragma once

#include <climits>

#include "device/pipeline/params.hpp"
#include "device/pipeline/shared_memory.hpp"
#include "ptx/warp.cuh"

namespace chord {

CHORD_DEVICE bool in_range(int value, int size) {
  return static_cast<uint32_t>(value) < static_cast<uint32_t>(size);
}

template <class Int>
CHORD_DEVICE int clamp_to(Int value, int limit) {
  return value < 0 ? 0 : value > limit ? limit : static_cast<int>(value);
}

/// Spans each expert from its first label to its last, and returns the number of slots in use.
template <int kThreads>
CHORD_DEVICE int span_labels(const GemmParams& p, ExpertSpan* spans) {
  constexpr int kInFlight = 4;
  const RoutingParams& r = p.routing;
  int labels[kInFlight];
  const auto load_labels = [&](int first) CHORD_INLINE {
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int at = first + i * kThreads + threadIdx.x;
      labels[i] = at < r.label_count ? r.labels[at] : -1;
    }
  };

  // The first labels are read before the count is known, so that the two cache misses overlap.
  load_labels(0);
  const int claimed_slots = r.used_slots != nullptr ? *r.used_slots : r.slots;
#pragma unroll 1
  for (int e = threadIdx.x; e < p.experts; e += kThreads) spans[e] = {INT_MAX, 0, 0, 0};
  __syncthreads();

  const int used_slots = clamp_to(claimed_slots, r.slots);
  const int block = r.slots_per_label.value;
  for (int first = 0;;) {
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int slot = (first + i * kThreads + threadIdx.x) * block;
      const int expert = slot < used_slots ? labels[i] : -1;
      const bool starts = __shfl_up_sync(ptx::kAllLanes, expert, 1) != expert || ptx::lane() == 0;
      const bool ends = __shfl_down_sync(ptx::kAllLanes, expert, 1) != expert || ptx::lane() == 31;
      if (starts && in_range(expert, p.experts)) atomicMin(&spans[expert].begin, slot);
      if (ends && in_range(expert, p.experts)) atomicMax(&spans[expert].end, slot + block);
    }
    first += kInFlight * kThreads;
    if (first * block >= used_slots) break;
    load_labels(first);
  }
  __syncthreads();
  return used_slots;
}

/// Moves `end` back over the aligner's padding.
CHORD_DEVICE int trim_padding(const GemmParams& p, int begin, int end) {
  constexpr int kInFlight = 16;
#pragma unroll 1
  for (; end > begin; end -= kInFlight) {
    int last = 0;
#pragma unroll
    for (int i = kInFlight; i > 0; --i) {
      const int id = end - i >= begin ? p.routing.sorted_ids[end - i] : -1;
      if (in_range(id, p.output_rows)) last = i;
    }
    if (last != 0) return end - last + 1;
  }
  return begin;
}

template <class Offset>
CHORD_DEVICE int2 span_of_offsets(const RoutingParams& r, int expert) {
  const Offset* offsets = static_cast<const Offset*>(r.bounds);
  return {clamp_to(offsets[expert], r.slots), clamp_to(offsets[expert + 1], r.slots)};
}

CHORD_DEVICE int2 span_of_count(const RoutingParams& r, int expert) {
  const int begin = expert * r.max_m;
  return {begin, begin + clamp_to(static_cast<const int32_t*>(r.bounds)[expert], r.max_m)};
}

/// Fills the expert table with the whole CTA. A __syncthreads() must follow.
template <int kThreads>
CHORD_DEVICE void find_expert_spans(const GemmParams& p, ExpertSpan* spans) {
  using Kind = RoutingParams::Kind;
  const RoutingParams& r = p.routing;
  const int used_slots = r.kind == Kind::kLabels ? span_labels<kThreads>(p, spans) : r.slots;
#pragma unroll 1
  for (int e = threadIdx.x; e < p.experts; e += kThreads) {
    int2 span;
    if (r.kind == Kind::kLabels) {
      span = {spans[e].begin, min(spans[e].end, used_slots)};
      if (r.sorted_ids != nullptr) span.y = trim_padding(p, span.x, span.y);
    } else if (r.kind == Kind::kCounts) {
      span = span_of_count(r, e);
    } else {
      span = r.kind == Kind::kOffsets32 ? span_of_offsets<int32_t>(r, e) : span_of_offsets<int64_t>(r, e);
    }
    const int rows = max(span.y - span.x, 0);
    const uint32_t tiles = p.block_m.divide_up(rows), groups = ceil_div(rows, kRowGroup);
    spans[e] = {span.x, span.y, tiles, tiles > 1 ? (groups + tiles - 1) / tiles : groups};
  }
}

/// The route of a slot in `expert`'s span, or -1 if the slot is padding or another expert's.
CHORD_DEVICE int route_of(const GemmParams& p, int slot, int expert) {
  const RoutingParams& r = p.routing;
  const int label =
      r.kind == RoutingParams::Kind::kLabels ? r.labels[r.slots_per_label.divide(slot)] : expert;
  const int route = r.sorted_ids != nullptr ? r.sorted_ids[slot] : slot;
  return label == expert && in_range(route, p.output_rows) ? route : -1;
}

}  // namespace chord
