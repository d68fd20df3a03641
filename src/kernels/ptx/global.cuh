// Stores and atomics on global memory.
#pragma once

#include "ptx/shared.cuh"

namespace chord::ptx {

/// `first` plus `chunks` times 16 bytes. In C++, the compiler would keep a 64-bit offset for each row of a
/// loop. A shift also beats a wide multiplication, which takes some 50 cycles beside a running WGMMA.
template <class T>
CHORD_DEVICE T* chunk_address(T* first, uint32_t chunks) {
  T* address;
  asm volatile("mad.wide.u32 %0, %1, 16, %2;" : "=l"(address) : "r"(chunks), "l"(first));
  return address;
}

/// A predicated store. Written in C++, it becomes a branch.
CHORD_DEVICE void store_if(bool enabled, void* to, uint2 values) {
  asm volatile(
      "{.reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.v2.u32 [%1], {%2, %3};}" ::"r"(uint32_t{enabled}),
      "l"(to), "r"(values.x), "r"(values.y));
}

CHORD_DEVICE void store_if(bool enabled, void* to, uint32_t value) {
  asm volatile("{.reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.u32 [%1], %2;}" ::"r"(uint32_t{enabled}),
               "l"(to), "r"(value));
}

/// Counts from 0 to `last` and back to 0, and returns the value before. It publishes this thread's earlier
/// writes, and makes those of the earlier callers visible.
CHORD_DEVICE uint32_t count_acquire_release(uint32_t* counter, uint32_t last) {
  uint32_t before;
  asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
               : "=r"(before)
               : "l"(counter), "r"(last)
               : "memory");
  return before;
}

}  // namespace chord::ptx
