// Conversions for which C++ takes more instructions than the hardware needs.
#pragma once

#include <cuda_fp8.h>

#include <cstdint>

#include "base/arithmetic.hpp"

namespace chord::ptx {

/// Four numbers, rounded to the nearest finite E4M3.
CHORD_HOST_DEVICE uint32_t to_e4m3(__half2 low, __half2 high) {
#ifdef __CUDA_ARCH__
  uint32_t bytes;
  asm("{.reg .b16 a, b; cvt.rn.satfinite.e4m3x2.f16x2 a, %1; cvt.rn.satfinite.e4m3x2.f16x2 b, %2;"
      "mov.b32 %0, {a, b};}"
      : "=r"(bytes)
      : "r"(reinterpret_cast<uint32_t&>(low)), "r"(reinterpret_cast<uint32_t&>(high)));
  return bytes;
#else
  return __nv_fp8x4_e4m3(low, high).__x;
#endif
}

}  // namespace chord::ptx
