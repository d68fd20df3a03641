// Warp-level helpers and register reallocation.
#pragma once

#include "ptx/shared.cuh"

namespace chord::ptx {

constexpr uint32_t kAllLanes = ~0U;

CHORD_DEVICE int lane() { return threadIdx.x % 32; }

/// Lane 0's value. It also tells the compiler that the value may live in a uniform register.
CHORD_DEVICE int uniform(int value) { return __shfl_sync(kAllLanes, value, 0); }

/// True in exactly one lane of a converged warp.
CHORD_DEVICE bool elect_one() {
  uint32_t elected;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}" : "=r"(elected));
  return elected != 0;
}

CHORD_DEVICE int inclusive_sum(int value) {
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    const int below = __shfl_up_sync(kAllLanes, value, distance);
    if (lane() >= distance) value += below;
  }
  return value;
}

template <int kRegisters>
CHORD_DEVICE void release_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
CHORD_DEVICE void acquire_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

}  // namespace chord::ptx
