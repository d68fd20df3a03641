// A register as two 16-bit numbers, and back.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <type_traits>

#include "base/row_type.hpp"
#include "ptx/shared.cuh"

namespace chord {

template <RowType kType>
using Pair = std::conditional_t<kType == RowType::kFp16, __half2, __nv_bfloat162>;

template <RowType kType = RowType::kBf16>
CHORD_HOST_DEVICE Pair<kType> as_pair(uint32_t word) {
  return *reinterpret_cast<Pair<kType>*>(&word);
}

CHORD_HOST_DEVICE uint32_t as_word(__nv_bfloat162 pair) { return *reinterpret_cast<uint32_t*>(&pair); }
CHORD_HOST_DEVICE uint32_t as_word(__half2 pair) { return *reinterpret_cast<uint32_t*>(&pair); }

/// One of its numbers, twice. The instruction that uses the result does this for nothing.
CHORD_HOST_DEVICE __nv_bfloat162 half_of(__nv_bfloat162 pair, int which) {
  return which == 0 ? __low2bfloat162(pair) : __high2bfloat162(pair);
}
CHORD_HOST_DEVICE __half2 half_of(__half2 pair, int which) {
  return which == 0 ? __low2half2(pair) : __high2half2(pair);
}

/// For operands whose result is exact in FP32, which is how the host computes it.
CHORD_HOST_DEVICE __nv_bfloat162 multiply_add(__nv_bfloat162 a, __nv_bfloat162 b, __nv_bfloat162 c) {
#ifdef __CUDA_ARCH__
  return __hfma2(a, b, c);
#else
  return __floats2bfloat162_rn(fmaf(a.x, b.x, c.x), fmaf(a.y, b.y, c.y));
#endif
}

template <RowType kType>
CHORD_HOST_DEVICE float2 widen_pair(uint32_t word) {
  if constexpr (kType == RowType::kFp16) {
    return __half22float2(as_pair<kType>(word));
  } else {
    return __bfloat1622float2(as_pair(word));
  }
}

template <RowType kType = RowType::kBf16>
CHORD_HOST_DEVICE uint32_t round_pair(float low, float high) {
  if constexpr (kType == RowType::kFp16) {
    return as_word(__floats2half2_rn(low, high));
  } else {
    return as_word(__floats2bfloat162_rn(low, high));
  }
}

}  // namespace chord
