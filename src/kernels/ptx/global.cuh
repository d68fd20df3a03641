// Loads, stores and atomics on global memory.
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

/// Sees the writes that came before the count that it reads.
CHORD_DEVICE uint32_t load_acquire(const uint32_t* counter) {
  uint32_t count;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(count) : "l"(counter) : "memory");
  return count;
}

// These go to L2, where all SMs meet. Each word is read and written whole, in no order with the others.

CHORD_DEVICE uint4 load_relaxed(const uint4* from) {
  uint4 v;
  asm volatile("ld.relaxed.gpu.global.v4.u32 {%0,%1,%2,%3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "l"(from)
               : "memory");
  return v;
}

CHORD_DEVICE void store_relaxed(uint32_t* to, uint32_t word) {
  asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(to), "r"(word) : "memory");
}

/// A predicated load of what is read only once. Written in C++, it becomes a branch.
CHORD_DEVICE void stream_if(bool enabled, uint4& v, const void* from) {
  asm volatile("{.reg .pred p; setp.ne.u32 p, %4, 0; @p ld.global.cs.v4.u32 {%0,%1,%2,%3}, [%5];}"
               : "+r"(v.x), "+r"(v.y), "+r"(v.z), "+r"(v.w)
               : "r"(uint32_t{enabled}), "l"(from));
}

/// As SharedWords, for global memory from `base` on that is read only once.
struct StreamedWords {
  const uint8_t* base;

  template <class Word>
  CHORD_DEVICE void operator()(Word& word, uint32_t offset) const {
    word = __ldcs(reinterpret_cast<const Word*>(base + offset));
  }
  CHORD_DEVICE void operator()(uint32_t (&words)[2], uint32_t offset) const {
    const uint2 v = __ldcs(reinterpret_cast<const uint2*>(base + offset));
    words[0] = v.x, words[1] = v.y;
  }
  CHORD_DEVICE void operator()(uint32_t (&words)[4], uint32_t offset) const {
    const uint4 v = __ldcs(reinterpret_cast<const uint4*>(base + offset));
    words[0] = v.x, words[1] = v.y, words[2] = v.z, words[3] = v.w;
  }
};

}  // namespace chord::ptx
