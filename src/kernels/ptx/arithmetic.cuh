// Arithmetic for which C++ has no single instruction. The host has plain counterparts, so that the formulas
// built on these can be tested with no GPU.
#pragma once

#include <cmath>
#include <cstdint>

#include "base/arithmetic.hpp"

#ifdef __CUDA_ARCH__
#define CHORD_PTX_OR(on_host, ...) asm(__VA_ARGS__)
#else
#define CHORD_PTX_OR(on_host, ...) on_host
#endif

namespace chord::ptx {

CHORD_HOST_DEVICE float power_of_two(float x) {
  float result;
  CHORD_PTX_OR(result = std::exp2(x), "ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

CHORD_HOST_DEVICE float reciprocal(float x) {
  float result;
  CHORD_PTX_OR(result = 1 / x, "rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

/// size * tanh(x * inverse) to within 2^-11, or x itself. In C++ this becomes a branch for each value.
CHORD_HOST_DEVICE float squash_if(bool enabled, float x, float size, float inverse) {
  CHORD_PTX_OR(x = enabled ? size * std::tanh(x * inverse) : x,
               "{.reg .pred p; setp.ne.u32 p, %1, 0;"
               "@p mul.f32 %0, %0, %3; @p tanh.approx.f32 %0, %0; @p mul.f32 %0, %0, %2;}"
               : "+f"(x)
               : "r"(uint32_t{enabled}), "f"(size), "f"(inverse));
  return x;
}

// Unlike fminf and fmaxf, these two keep a NaN.

CHORD_HOST_DEVICE float at_most(float x, float most) {
  CHORD_PTX_OR(x = x > most || std::isnan(most) ? most : x, "min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(most));
  return x;
}

CHORD_HOST_DEVICE float at_least(float x, float least) {
  CHORD_PTX_OR(x = x < least || std::isnan(least) ? least : x, "max.NaN.f32 %0, %0, %1;"
               : "+f"(x)
               : "f"(least));
  return x;
}

/// With two constants, C++ takes two instructions.
CHORD_HOST_DEVICE uint32_t and_or(uint32_t x, uint32_t kept, uint32_t set) {
  CHORD_PTX_OR(x = (x & kept) | set, "lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(x) : "r"(kept), "r"(set));
  return x;
}

/// x >> 16, in the multipliers' pipe. Shifts, logic and picks share another.
CHORD_HOST_DEVICE uint32_t upper_half(uint32_t x) {
  CHORD_PTX_OR(x >>= 16, "dp2a.lo.u32.u32 %0, %0, 0x100, 0;" : "+r"(x));
  return x;
}

/// Byte i of the result is the one of these eight that nibble i of `indices` names. With 8 added to
/// an index, it is that byte's top bit, eight times.
CHORD_HOST_DEVICE uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t indices) {
  uint32_t result = 0;
  CHORD_PTX_OR(
      for (int i = 0; i < 4; ++i) {
        const uint32_t index = indices >> 4 * i & 15;
        const uint32_t byte = (uint64_t{high} << 32 | low) >> index % 8 * 8 & 255;
        result |= (index < 8 ? byte : byte / 128 * 255) << 8 * i;
      },
      "prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(indices));
  return result;
}

}  // namespace chord::ptx

#undef CHORD_PTX_OR
