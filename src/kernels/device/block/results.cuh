// What becomes of each pass's sums. A barrier comes before each of these.
#pragma once

#include "device/block/dense_pass.cuh"
#include "device/block/exchange.cuh"
#include "device/block/routed_pass.cuh"

namespace chord::block {

template <RowType kType>
CHORD_DEVICE void publish_activation(const Params& p, const Rows& rows, int row, uint32_t channel, float4 v) {
  if (p.gated) {
    publish(rows, row, channel / 4,
            round_pair<kType>(apply_gate(p.gate, v.x, v.z), apply_gate(p.gate, v.y, v.w)));
  } else {
    publish(rows, row, channel / 2, round_pair<kType>(relu_squared(v.x), relu_squared(v.y)));
    publish(rows, row, channel / 2 + 1, round_pair<kType>(relu_squared(v.z), relu_squared(v.w)));
  }
}

/// Spreads `body(token, channel, sums)` over the team's threads.
template <RowType kType, class Body>
CHORD_DEVICE void for_each_real_quad(const DensePass<kType>& pass, Body body) {
  pass.split.for_each_quad([&](int tile, int token, int quad) CHORD_INLINE {
    if (pass.tiles.is_real(tile, quad))
      body(token, pass.tiles.channel_of(tile, quad), pass.split.total(tile, token, quad));
  });
}

template <RowType kType>
CHORD_DEVICE void publish_activations(const Params& p, const DensePass<kType>& shared) {
  for_each_real_quad(shared, [&](int token, int channel, float4 v) CHORD_INLINE {
    publish_activation<kType>(p, p.dense[kSharedDown].rows, token, channel, v);
  });
}

template <RowType kType>
CHORD_DEVICE void publish_logits(const Params& p, const DensePass<kType>& router) {
  for_each_real_quad(router, [&](int token, int channel, float4 v) CHORD_INLINE {
    const float logits[]{v.x, v.y, v.z, v.w};
#pragma unroll
    for (int i = 0; i < packed::kThreadChannels; ++i) {
      const float logit = p.rounds_logits ? widen_pair<kType>(round_pair<kType>(logits[i], 0)).x : logits[i];
      publish(p.logits, token, channel + i, __float_as_uint(logit));
    }
  });
}

/// A token gets only those of its own routes.
template <class Format>
CHORD_DEVICE void publish_activations(const Cta& cta, const RoutedPass<Format, kGateUp>& routed) {
  const Params& p = cta.params;
  routed.split.for_each_quad([&](int sum, int token, int quad) CHORD_INLINE {
    const auto place = routed.place_of(sum);
    const int route = cta.routes().route_of[place.active][token];
    if (route == Routes::kNone) return;
    publish_activation<Format::kInfo.rows>(p, p.routed[kDown].rows, route,
                                           place.unit * kUnitChannels + quad * packed::kThreadChannels,
                                           routed.split.total(sum, token, quad));
  });
}

template <class Format>
CHORD_DEVICE void store_outputs(const Cta& cta, const RoutedPass<Format, kDown>& routed,
                                const Split<kTileQuads>& shared) {
  constexpr RowType kType = Format::kInfo.rows;
  const Params& p = cta.params;
  const auto store = [](uint16_t* to, float4 v) {
    *reinterpret_cast<uint2*>(to) = {round_pair<kType>(v.x, v.y), round_pair<kType>(v.z, v.w)};
  };
  routed.split.for_each_quad([&](int sum, int token, int quad) CHORD_INLINE {
    const uint32_t first_quad = sum * kUnitQuads + quad;
    const uint32_t at =
        token * p.routed[kDown].channels + cta.unit(sum) * kUnitChannels + quad * packed::kThreadChannels;
    const uint2 added = p.add != nullptr ? *reinterpret_cast<const uint2*>(p.add + at) : uint2{};
    float4 v = routed.split.total(sum, token, quad);
    float4 s = shared.total(first_quad / kTileQuads, token, first_quad % kTileQuads);
    const float weight = cta.routes().shared_weights[token];
    s = {s.x * weight, s.y * weight, s.z * weight, s.w * weight};
    if (p.shared_out != nullptr) {
      store(p.shared_out + at, s);
    } else {
      v += s;
    }
    const float2 low = widen_pair<kType>(added.x), high = widen_pair<kType>(added.y);
    v += {low.x, low.y, high.x, high.y};
    store(p.out + at, v);
  });
}

}  // namespace chord::block
