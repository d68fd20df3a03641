// The W4A16 MoE GEMM: persistent, with one warpgroup of producers and one of consumers per 128 channels.
#pragma once

#include "gemm/consumer.cuh"
#include "loaders/bulk_loader.cuh"
#include "loaders/gather.cuh"
#include "loaders/warm_up.cuh"
#include "routing/front_end.cuh"
#include "scheduler/scheduler.cuh"

namespace chord {

template <class C, class Math>
__global__ __launch_bounds__(C::kThreads, C::kCtasPerSm) void moe_gemm(const __grid_constant__ GemmParams params) {
  extern __shared__ __align__(kSwizzleBytes) uint8_t memory[];
  const Pipeline<C> pipe{params, memory};

  warm_up_caches(params);
  pipe.init_barriers();
  find_expert_spans<C::kThreads>(params, pipe.experts());
  __syncthreads();

  const int warp = ptx::uniform(threadIdx.x / 32);
  if (warp < kWarpgroupThreads / 32) {
    ptx::release_registers<C::kProducerRegisters>();
    if (warp == 0) {
      schedule(pipe);
    } else if (warp == 1) {
      load_in_bulk(pipe);
    } else if (params.gather) {
      gather_rows(pipe);
    }
  } else {
    ptx::acquire_registers<C::kConsumerRegisters>();
    consume<C, Math>(pipe);
  }
}

}  // namespace chord
