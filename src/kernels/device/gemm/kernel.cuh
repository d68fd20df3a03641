// The W4A16 MoE GEMM: persistent, with one warpgroup of producers and one of consumers per 128 channels.
#pragma once

#include "device/gemm/consumer.cuh"
#include "device/loaders/adjacent_rows.cuh"
#include "device/loaders/gather.cuh"
#include "device/loaders/warm_up.cuh"
#include "device/loaders/weight_warp.cuh"
#include "device/routing/small_batch.cuh"
#include "device/scheduler/scheduler.cuh"

namespace chord {

template <class C, class Math>
__global__ __launch_bounds__(C::kThreads,
                             C::kCtasPerSm) void moe_gemm(const __grid_constant__ GemmParams params) {
  extern __shared__ __align__(kSwizzleBytes) uint8_t memory[];
  const Pipeline<C> pipe{params, memory};
  const int warp = ptx::uniform(threadIdx.x / 32);

  // Set up, with the first cache misses overlapping.
  const bool sorts = params.routing.kind == RoutingParams::Kind::kChoices;
  int used_slots = 0;
  if (warp == 0 && params.tile_per_block) used_slots = *params.routing.used_slots;
  if (warp == 1) warm_up_caches<C>(params);
  if (warp >= kProducerWarps) pipe.init_barriers(warp - kProducerWarps);
  if (params.link == Link::kAfterRouting) ptx::wait_for_earlier_grid();
  if (sorts) {
    if (warp == 2 || warp == 3) sort_small_batch(params, warp - 2, pipe.sorted_routes());
  } else if (!params.tile_per_block) {
    find_expert_spans<C::kThreads>(params, pipe.experts());
  }
  __syncthreads();

  // A launch prefetches only the start of the code, and ptxas puts an `else` before its `if`. In this order,
  // the start holds all that a decode batch runs: the producers, then the narrowest tile.
  if (warp >= kProducerWarps) {
    ptx::acquire_registers<C::kConsumerRegisters>();
    consume<C, Math>(pipe);
  } else {
    ptx::release_registers<C::kProducerRegisters>();
    if (warp == 0) {
      if (params.link != Link::kAlone) ptx::let_next_grid_start();
      schedule(pipe, used_slots);
    } else if (warp == 1) {
      load_weights(pipe);
    } else if (params.routing.gathers) {
      gather_rows(pipe);
    } else if (warp == 2) {
      load_adjacent_rows(pipe);
    }
  }
}

}  // namespace chord
