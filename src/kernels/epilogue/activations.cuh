// What happens to a row's sums before they are stored.
#pragma once

#include "epilogue/store.cuh"
#include "math/activation.cuh"

namespace chord {

struct NoActivation {
  static constexpr int kChannelsPerColumn = 1;

  template <class Format>
  CHORD_DEVICE static uint2 apply(float2 slab0, float2 slab1) {
    return {Format::round_sums(slab0.x, slab0.y), Format::round_sums(slab1.x, slab1.y)};
  }
};

/// A thread's four channels are two gates and their two ups.
struct SiluMul {
  static constexpr int kChannelsPerColumn = 2;

  template <class Format>
  CHORD_DEVICE static uint32_t apply(float2 gates, float2 ups) {
    return Format::round_values(silu_mul(Format::value_of(gates.x), Format::value_of(ups.x)),
                                silu_mul(Format::value_of(gates.y), Format::value_of(ups.y)));
  }
};

/// An Epilogue is the activations that one kernel holds. Each is inlined at every tile width, so this one
/// must not gain more: further ones belong in an Epilogue of their own, with kernels of their own.
struct PlainEpilogue {
  /// Calls `body(writer)` with the writer that this launch needs.
  template <class C, class Body>
  CHORD_DEVICE static void with_writer(const GemmParams& p, int panel, const int32_t* row_starts, Body body) {
    if (p.gated) {
      body(OutputWriter<C, SiluMul>(p, panel, row_starts));
    } else {
      body(OutputWriter<C, NoActivation>(p, panel, row_starts));
    }
  }
};

}  // namespace chord
