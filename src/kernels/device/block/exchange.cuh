// How CTAs hand each other logits and activations. A reader polls the value itself until it is no longer
// blank, so an exchange is one trip through L2, with no fence. The memory may hold anything at the start, so
// the CTAs first blank it together, while their first weights are on the way.
#pragma once

#include "device/block/cta.cuh"
#include "ptx/copy.cuh"
#include "ptx/global.cuh"

namespace chord::block {

/// A NaN that no arithmetic gives, in FP32 or in a pair of either 16-bit type.
constexpr uint32_t kBlank = ~0U;

/// Each CTA counts once when it has blanked its part, and again when it has seen that all have. The last
/// count takes the counter back to zero.
CHORD_DEVICE uint32_t last_count(const Params& p) { return 2 * p.ctas.value - 1; }

/// One warp of each CTA calls this.
CHORD_DEVICE void blank_exchange(const Params& p) {
#pragma unroll 1
  for (int i = blockIdx.x * 32 + ptx::lane(); i < p.exchange_chunks; i += p.ctas.value * 32)
    p.exchange[i] = {kBlank, kBlank, kBlank, kBlank};
  __syncwarp();
  if (ptx::lane() == 0) ptx::count_acquire_release(p.arrivals, last_count(p));
  __syncwarp();
}

CHORD_DEVICE void wait_until_blank(const Params& p) {
  while (__any_sync(ptx::kAllLanes, ptx::load_acquire(p.arrivals) < p.ctas.value)) continue;
}

/// One warp of each CTA calls this, when none of the others will wait any more.
CHORD_DEVICE void leave_blanking(const Params& p) {
  if (ptx::lane() == 0) atomicInc(p.arrivals, last_count(p));
}

CHORD_DEVICE void publish(const Rows& rows, int row, int word, uint32_t value) {
  auto* words = reinterpret_cast<uint32_t*>(const_cast<uint4*>(rows.source));
  ptx::store_relaxed(words + static_cast<uint32_t>(row * rows.chunks * 4 + word), value);
}

/// Waits for the rows for which `is_published(row)`, and copies them to shared memory. The warp takes 32
/// padded chunks at each `stride` from `first` to `end`, with kBatch reads in flight.
template <int kBatch, class IsPublished>
CHORD_DEVICE void gather(const Cta& cta, const Rows& rows, int first, int end, int stride,
                         IsPublished is_published) {
#pragma unroll 1
  for (; first < end; first += kBatch * stride) {
    uint4 values[kBatch] = {};
    int from[kBatch], to[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int index = first + i * stride + ptx::lane(), row = rows.padded_chunks.divide(index);
      const int chunk = index - row * rows.padded_chunks.value;
      const bool wanted = (index < end) & is_published(min(row, rows.count - 1));
      from[i] = wanted && chunk < rows.chunks ? row * rows.chunks + chunk : -1;
      to[i] = wanted ? rows.offset + row * rows.pitch + chunk * kChunkBytes : -1;
    }
    for (uint32_t highest = kBlank; __any_sync(ptx::kAllLanes, highest == kBlank);) {
      highest = 0;
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (from[i] >= 0) values[i] = ptx::load_relaxed(ptx::chunk_address(rows.source, from[i]));
      }
#pragma unroll
      for (const uint4& v : values) highest = max(highest, max(max(v.x, v.y), max(v.z, v.w)));
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (to[i] >= 0) *cta.at<uint4>(to[i]) = values[i];
    }
  }
}

template <int kBatch, class IsPublished>
CHORD_DEVICE void gather(const Cta& cta, Team team, const Rows& rows, IsPublished is_published) {
  gather<kBatch>(cta, rows, 32 * team.warps_after(), rows.count * rows.padded_chunks.value, team.threads(),
                 is_published);
}

/// One warp calls this, and a barrier comes before wait_for_x().
CHORD_DEVICE void start_fetching_x(const Cta& cta) {
  const Rows& x = cta.params.routed[kGateUp].rows;
  const ptx::Barrier arrival(cta.routes().x_has_arrived);
  const uint32_t bytes = x.chunks * kChunkBytes;
  if (ptx::elect_one()) {
    arrival.init(1);
    ptx::fence_async_proxy();
    arrival.arrive_expecting(x.count * bytes);
#pragma unroll 1
    for (int row = 0; row < x.count; ++row)
      ptx::bulk_copy(cta.address_of(x, row), x.source + row * x.chunks, bytes, arrival,
                     ptx::cache_policy(false));
  }
  static_assert(2 * kDenseStepK <= 32 * kChunkBytes, "a lane writes at most one chunk of a row's zeros");
  const int chunk = x.chunks + ptx::lane();
#pragma unroll 1
  for (int row = 0; row < x.count; ++row) {
    if (chunk < x.padded_chunks.value) *cta.at<uint4>(x.offset + row * x.pitch + chunk * kChunkBytes) = {};
  }
}

CHORD_DEVICE void wait_for_x(const Cta& cta) { ptx::Barrier(cta.routes().x_has_arrived).wait(0); }

}  // namespace chord::block
