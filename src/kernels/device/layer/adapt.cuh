// Eight activations, from gate_up's sums and an adapter's product.
#pragma once

#include "device/layer/kernels.hpp"
#include "device/math/activation.cuh"
#include "device/rows/chunk.cuh"
#include "formats/pairs.cuh"

namespace chord {

/// Chunk `i` of a row. The sums are in the order of the packed channels: two gates, then their two ups.
template <RowType kType>
CHORD_HOST_DEVICE Chunk adapted_chunk(const AdaptParams& p, const Chunk* sums, const Chunk* added, int i) {
  constexpr int kPairs = kChunkValues / 2;
  const Chunk own[2]{sums[p.gated ? 2 * i : i], p.gated ? sums[2 * i + 1] : Chunk{}};
  const Chunk more[2]{added[p.interleaved ? 2 * i : i],
                      p.gated ? added[p.interleaved ? 2 * i + 1 : p.chunks + i] : Chunk{}};
  const auto pair = [](const Chunk(&two)[2], int j) {
    return widen_pair<kType>(two[j / kPairs].pairs[j % kPairs]);
  };
  Chunk out;
  for (int j = 0; j < kPairs; ++j) {
    float2 more_gates = pair(more, j), more_ups = pair(more, kPairs + j);
    float2 v{relu_squared(pair(own, j).x + more_gates.x), relu_squared(pair(own, j).y + more_gates.y)};
    if (p.interleaved) {
      const float2 first = pair(more, 2 * j), second = pair(more, 2 * j + 1);
      more_gates = {first.x, second.x}, more_ups = {first.y, second.y};
    }
    if (p.gated) {
      const float2 gates = pair(own, 2 * j), ups = pair(own, 2 * j + 1);
      v = {apply_gate(p.gate, gates.x + more_gates.x, ups.x + more_ups.x),
           apply_gate(p.gate, gates.y + more_gates.y, ups.y + more_ups.y)};
    }
    out.pairs[j] = round_pair<kType>(v.x, v.y);
  }
  return out;
}

}  // namespace chord
