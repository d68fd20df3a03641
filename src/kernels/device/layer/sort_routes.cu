// A counting sort in one launch. Every block counts all the routes, so that none waits for another, and then
// places its own part of them. It is stable because a row's tile decides how stream-K splits its sum.
#include "chord/chord.h"
#include "device/layer/kernels.hpp"
#include "ptx/grid.cuh"
#include "ptx/warp.cuh"

namespace chord {
namespace {

constexpr int kThreads = SortParams::kThreads, kPlacingWarps = SortParams::kPlacingWarps;
static_assert(kThreads == CHORD_MAX_EXPERTS);

// The routes before this block's, those of each placing warp, and those after.
constexpr int kParts = kPlacingWarps + 2;
using Counts = int[kParts][CHORD_MAX_EXPERTS];

__device__ void count_routes(const SortParams& p, Counts& counts) {
  constexpr int kInFlight = 8;
  const int first_warp = blockIdx.x * kPlacingWarps;
  for (int first = threadIdx.x; first < p.routes; first += kInFlight * kThreads) {
    int experts[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) experts[i] = first + i * kThreads;
    p.choices.to_experts(experts, p.routes);
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int part = min(max((first + i * kThreads >> p.warp_shift) - first_warp + 1, 0), kParts - 1);
      if (experts[i] >= 0) atomicAdd(&counts[part][experts[i]], 1);
    }
  }
}

/// Turns each count into the slot of the first route that it counted. A thread takes an expert.
__device__ void find_first_slots(const SortParams& p, Counts& counts) {
  __shared__ int warp_totals[kThreads / 32];
  const int expert = threadIdx.x, warp = threadIdx.x / 32;
  int total = 0;
#pragma unroll
  for (const auto& part : counts) total += part[expert];
  const int through_lane = ptx::inclusive_sum(total);
  if (ptx::lane() == 31) warp_totals[warp] = through_lane;
  __syncthreads();
  int slot = __reduce_add_sync(ptx::kAllLanes, ptx::lane() < warp ? warp_totals[ptx::lane()] : 0) +
             through_lane - total;
  if (blockIdx.x == 0 && expert == 0) p.offsets[0] = 0;
  if (blockIdx.x == 0 && expert < p.choices.experts) p.offsets[expert + 1] = slot + total;
#pragma unroll
  for (auto& part : counts) {
    const int count = part[expert];
    part[expert] = slot;
    slot += count;
  }
}

__device__ void place_routes(const SortParams& p, int warp, int* next_slot) {
  const int begin = blockIdx.x * kPlacingWarps + warp << p.warp_shift;
  const int end = min(p.routes, begin + (1 << p.warp_shift));
  for (int first = begin; first < end; first += 32) {
    int expert[]{first + ptx::lane()};
    p.choices.to_experts(expert, p.routes);
    const uint32_t peers = __match_any_sync(ptx::kAllLanes, expert[0]);
    const int rank = __popc(peers & (1U << ptx::lane()) - 1);
    if (expert[0] >= 0) p.sorted_ids[next_slot[expert[0]] + rank] = first + ptx::lane();
    __syncwarp();
    if (expert[0] >= 0 && rank == 0) next_slot[expert[0]] += __popc(peers);
    __syncwarp();
  }
}

__global__ __launch_bounds__(kThreads) void sort_routes(const SortParams p) {
  __shared__ Counts counts;
  ptx::let_next_grid_start();
#pragma unroll
  for (auto& part : counts) part[threadIdx.x] = 0;
  __syncthreads();
  count_routes(p, counts);
  __syncthreads();
  find_first_slots(p, counts);
  __syncthreads();
  if (const int warp = threadIdx.x / 32; warp < kPlacingWarps) place_routes(p, warp, counts[warp + 1]);
}

}  // namespace

const void* sort_routes_entry() { return reinterpret_cast<const void*>(&sort_routes); }

}  // namespace chord
