// The epilogue of weights with no tail, and with no activation or the plain SiLU(gate) * up.
#pragma once

#include "device/math/activation.cuh"
#include "device/pipeline/params.hpp"
#include "formats/pairs.cuh"

namespace chord {

template <class Format>
struct NoActivation {
  static constexpr int kChannelsPerColumn = 1;

  CHORD_DEVICE uint2 operator()(float2 slab0, float2 slab1) const {
    return {round_sums(slab0.x, slab0.y), round_sums(slab1.x, slab1.y)};
  }

  /// Taking out the fold after the rounding is exact, and one instruction less.
  CHORD_DEVICE static uint32_t round_sums(float low, float high) {
    static_assert(Format::kUnfold == 0x1p32F);
    constexpr uint32_t kTwoToThe32 = 0x4f804f80;
    return as_word(__hmul2(__floats2bfloat162_rn(low, high), as_pair(kTwoToThe32)));
  }
};

/// A thread's four channels are two gates and their two ups.
template <class Format>
struct SiluMul {
  static constexpr int kChannelsPerColumn = 2;

  CHORD_DEVICE uint32_t operator()(float2 gates, float2 ups) const {
    return round_pair(silu_mul(gates.x * Format::kUnfold, ups.x * Format::kUnfold),
                      silu_mul(gates.y * Format::kUnfold, ups.y * Format::kUnfold));
  }
};

/// An Epilogue is the activations that one kernel holds. This one is inlined at every tile width, so it
/// must not gain more.
struct PlainEpilogue {
  static constexpr bool kHasTail = false;
  static constexpr bool kIsShared = false;  // by a class of widths
  static constexpr int kRegisters = 0;      // that an activation holds while a panel is stored

  /// Calls `body(activation)` with the one that this launch needs.
  template <class Format, class Body>
  CHORD_DEVICE static void with_activation(const GemmParams& p, int /*expert*/, int /*channel*/, Body body) {
    if (p.gated) {
      body(SiluMul<Format>{});
    } else {
      body(NoActivation<Format>{});
    }
  }
};

}  // namespace chord
