// The warp-level MMA.
#pragma once

#include "base/row_type.hpp"
#include "ptx/shared.cuh"

#define CHORD_MMA(type)                                        \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type   \
      ".f32"                                                   \
      " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])         \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

namespace chord::ptx {

/// d += a * b for 16 rows of `a` and 8 columns of `b`, each of 16 values.
template <RowType kType>
CHORD_DEVICE void mma(float* d, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  static_assert(value_bytes(kType) == 2);
  if constexpr (kType == RowType::kBf16) CHORD_MMA("bf16");
  if constexpr (kType == RowType::kFp16) CHORD_MMA("f16");
}

}  // namespace chord::ptx

#undef CHORD_MMA
