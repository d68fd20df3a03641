// Stores and atomics on global memory.
#pragma once

#include "ptx/shared.cuh"

namespace chord::ptx {

/// As one instruction. In C++, the compiler would keep a 64-bit offset for each row of a loop.
CHORD_DEVICE const uint8_t* row_address(const void* first, uint32_t row, uint32_t row_bytes) {
  uint64_t offset;
  asm volatile("mul.wide.u32 %0, %1, %2;" : "=l"(offset) : "r"(row), "r"(row_bytes));
  return static_cast<const uint8_t*>(first) + offset;
}

/// A predicated store. Written in C++, it becomes a branch.
CHORD_DEVICE void store_if(bool enabled, void* to, uint2 values) {
  asm volatile("{.reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.v2.u32 [%1], {%2, %3};}" ::"r"(uint32_t{enabled}),
               "l"(to), "r"(values.x), "r"(values.y));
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
