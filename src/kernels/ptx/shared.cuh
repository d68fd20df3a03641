// Shared memory by 32-bit address, which keeps generic-address arithmetic out of the loops.
#pragma once

#include <cstdint>

#define CHORD_DEVICE __device__ __forceinline__
// A lambda that is not inlined makes ptxas serialise every WGMMA of the kernel.
#define CHORD_INLINE __attribute__((always_inline))

namespace chord::ptx {

CHORD_DEVICE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

CHORD_DEVICE uint4 load_shared(uint32_t address) {
  uint4 v;
  asm volatile("ld.shared.v4.u32 {%0,%1,%2,%3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "r"(address));
  return v;
}

/// Reads adjacent words with one instruction.
struct SharedWords {
  CHORD_DEVICE void operator()(uint16_t& half, uint32_t address) const {
    asm volatile("ld.shared.u16 %0, [%1];" : "=h"(half) : "r"(address));
  }
  CHORD_DEVICE void operator()(uint32_t& word, uint32_t address) const {
    asm volatile("ld.shared.u32 %0, [%1];" : "=r"(word) : "r"(address));
  }
  CHORD_DEVICE void operator()(uint32_t (&words)[2], uint32_t address) const {
    asm volatile("ld.shared.v2.u32 {%0,%1}, [%2];" : "=r"(words[0]), "=r"(words[1]) : "r"(address));
  }
  CHORD_DEVICE void operator()(uint32_t (&words)[4], uint32_t address) const {
    const uint4 v = load_shared(address);
    words[0] = v.x, words[1] = v.y, words[2] = v.z, words[3] = v.w;
  }
};

/// Four 8 x 8 matrices of 16-bit values; each lane gives the address of one row.
CHORD_DEVICE void load_matrices(uint32_t (&fragment)[4], uint32_t row_address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
               : "r"(row_address));
}

/// Orders ordinary accesses to shared memory with those of the copy engine and of WGMMA.
CHORD_DEVICE void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

}  // namespace chord::ptx
