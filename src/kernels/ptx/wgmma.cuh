// The warpgroup-level MMA of sm_90a, with A in registers.
#pragma once

#include "base/row_type.hpp"
#include "ptx/shared.cuh"

namespace chord::ptx {

/// d += a * b for 64 rows of `a` and kWidth columns of `b`, each of 32 bytes. cmake/WgmmaWidths.cmake writes
/// one for each type and width.
template <RowType kType, int kWidth>
CHORD_DEVICE void wgmma(float (&d)[kWidth / 2], const uint32_t (&a)[4], uint64_t b, bool adds);

#include "wgmma_widths.inc"

/// Describes rows of 128 bytes in the 128-byte swizzle, with 1024 bytes from one 8 rows to the next.
CHORD_DEVICE uint64_t swizzled_descriptor(uint32_t address_over_16) {
  constexpr uint64_t kSwizzle128 = uint64_t{1} << 62;
  constexpr uint64_t kRowGroupStride = uint64_t{1024 / 16} << 32;
  return kSwizzle128 | kRowGroupStride | address_over_16;
}

CHORD_DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
CHORD_DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kInFlight>
CHORD_DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kInFlight) : "memory");
}

/// Keeps the compiler from moving a register's computation or use across this point.
CHORD_DEVICE void pin(uint32_t& value) { asm volatile("" : "+r"(value)::"memory"); }
CHORD_DEVICE void pin(float& value) { asm volatile("" : "+f"(value)::"memory"); }

template <class T, int kCount>
CHORD_DEVICE void pin(T (&values)[kCount]) {
#pragma unroll
  for (T& value : values) pin(value);
}

}  // namespace chord::ptx
