// Asynchronous copies from global to shared memory, and prefetches.
#pragma once

#include "ptx/barrier.cuh"

// For a copy that may reach another CTA, SM120 calls a routine, and ptxas then ignores setmaxnreg.
#if __CUDA_ARCH__ >= 1200
#define CHORD_COPY_SPACE "shared::cta"
#else
#define CHORD_COPY_SPACE "shared::cluster"
#endif

namespace chord::ptx {

/// An L2 policy: evict first what no other CTA will read.
CHORD_DEVICE uint64_t cache_policy(bool evict_first) {
  uint64_t first, normal;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(first));
  asm("createpolicy.fractional.L2::evict_normal.b64 %0, 1.0;" : "=l"(normal));
  return evict_first ? first : normal;
}

CHORD_DEVICE void bulk_copy(uint32_t to, const void* from, uint32_t bytes, Barrier done, uint64_t policy) {
  asm volatile("cp.async.bulk." CHORD_COPY_SPACE
               ".global.mbarrier::complete_tx::bytes.L2::cache_hint"
               " [%0], [%1], %2, [%3], %4;" ::"r"(to),
               "l"(from), "r"(bytes), "r"(done.address), "l"(policy)
               : "memory");
}

CHORD_DEVICE void tensor_copy(uint32_t to, const void* tensor_map, int column, int row, Barrier done) {
  asm volatile("cp.async.bulk.tensor.2d." CHORD_COPY_SPACE
               ".global.mbarrier::complete_tx::bytes"
               " [%0], [%1, {%2, %3}], [%4];" ::"r"(to),
               "l"(tensor_map), "r"(column), "r"(row), "r"(done.address)
               : "memory");
}

/// Copies of 16 bytes with cp.async, predicated rather than branched around.
struct ChunkCopy {
  uint32_t to;
  bool zeros;  // write zeros, and read nothing

  CHORD_DEVICE void issue(uint32_t offset, const void* from, bool wanted) const {
    asm volatile(
        "{.reg .pred enabled, zeros; setp.ne.u32 enabled, %2, 0; setp.ne.u32 zeros, %3, 0;\n"
        "@enabled cp.async.cg.shared.global.L2::128B [%0], [%1], 16, zeros;}" ::"r"(to + offset),
        "l"(from), "r"(uint32_t{wanted}), "r"(uint32_t{zeros}));
  }
};

/// With cp.async.
CHORD_DEVICE void copy_word(uint32_t to, const void* from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(from) : "memory");
}

/// This thread's, with cp.async.
CHORD_DEVICE void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

CHORD_DEVICE void prefetch_line(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

CHORD_DEVICE void prefetch_bulk(const void* address, uint32_t bytes, uint64_t policy) {
  asm volatile("cp.async.bulk.prefetch.L2.global.L2::cache_hint [%0], %1, %2;" ::"l"(address), "r"(bytes),
               "l"(policy));
}

CHORD_DEVICE void prefetch_tensor_map(const void* tensor_map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(tensor_map));
}

}  // namespace chord::ptx
