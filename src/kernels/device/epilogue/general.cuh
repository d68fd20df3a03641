// The epilogue of all other weights: each channel's scale and bias, then any activation.
#pragma once

#include "device/math/activation.cuh"
#include "device/pipeline/params.hpp"
#include "formats/pairs.cuh"

namespace chord {

/// What takes the sums of a thread's four channels to their values.
struct ChannelTerms {
  float4 scales;
  float4 biases;

  /// For the packed channels from `channel` on. Past the last, any will do, since nothing is stored there.
  template <class Format, class Weights>
  CHORD_HOST_DEVICE static ChannelTerms of(const Weights& p, int expert, int channel) {
    const uint8_t* own =
        p.weights + expert * p.slice.bytes + (channel < p.extent.channels() ? channel : 0) * sizeof(float);
    ChannelTerms terms{};
    if constexpr (kHasChannelScale<Format>) {
      terms.scales = *reinterpret_cast<const float4*>(own + p.slice.scales);
    } else {
      terms.scales = {Format::kUnfold, Format::kUnfold, Format::kUnfold, Format::kUnfold};
    }
    if (p.slice.biases != 0) terms.biases = *reinterpret_cast<const float4*>(own + p.slice.biases);
    return terms;
  }

  CHORD_HOST_DEVICE float4 values(float2 slab0, float2 slab1) const {
    return {fmaf(slab0.x, scales.x, biases.x), fmaf(slab0.y, scales.y, biases.y),
            fmaf(slab1.x, scales.z, biases.z), fmaf(slab1.y, scales.w, biases.w)};
  }
};

template <RowType kOut, bool kSquares>
struct Ungated {
  static constexpr int kChannelsPerColumn = 1;
  ChannelTerms terms;

  CHORD_HOST_DEVICE uint2 operator()(float2 slab0, float2 slab1) const {
    float4 v = terms.values(slab0, slab1);
    if (kSquares) v = {relu_squared(v.x), relu_squared(v.y), relu_squared(v.z), relu_squared(v.w)};
    return {round_pair<kOut>(v.x, v.y), round_pair<kOut>(v.z, v.w)};
  }
};

/// See weighs_in_gemm().
template <RowType kOut>
struct Weighed {
  static constexpr int kChannelsPerColumn = 1;
  ChannelTerms terms;

  CHORD_HOST_DEVICE uint2 operator()(float2 slab0, float2 slab1, float weight) const {
    const float4 v = terms.values(slab0, slab1);
    return {round_pair<kOut>(v.x * weight, v.y * weight), round_pair<kOut>(v.z * weight, v.w * weight)};
  }
};

/// A thread's four channels are two gates and their two ups.
template <RowType kOut>
struct Gated {
  static constexpr int kChannelsPerColumn = 2;
  ChannelTerms terms;
  const Gate& formula;

  CHORD_HOST_DEVICE uint32_t operator()(float2 gates, float2 ups) const {
    const float4 v = terms.values(gates, ups);
    return round_pair<kOut>(apply_gate(formula, v.x, v.z), apply_gate(formula, v.y, v.w));
  }
};

struct GeneralEpilogue {
  static constexpr bool kHasTail = true;
  static constexpr bool kIsShared = true;  // one for every width would be most of the time to compile
  static constexpr int kRegisters = 16;    // the terms, and the gate's longer formula

  /// Calls `body(activation)` with the one that this launch needs, for the channels from `channel` on.
  template <class Format, class Body>
  CHORD_HOST_DEVICE static void with_activation(const GemmParams& p, int expert, int channel, Body body) {
    constexpr RowType kOut = output_type(Format::kInfo.rows);
    const ChannelTerms terms = ChannelTerms::of<Format>(p, expert, channel);
    if constexpr (weighs_in_gemm(kOut)) {
      if (p.row_scales != nullptr) return body(Weighed<kOut>{terms});
    }
    if (p.gated) {
      body(Gated<kOut>{terms, p.gate});
    } else if (p.squares) {
      body(Ungated<kOut, true>{terms});
    } else {
      body(Ungated<kOut, false>{terms});
    }
  }
};

}  // namespace chord
