// One chunk of an output row, from its input row.
#pragma once

#include "device/math/activation.cuh"
#include "device/rows/chunk.cuh"
#include "formats/pairs.cuh"

namespace chord {

template <RowType kType>
struct PlainRows {
  /// An output row has `chunks`, of which this is number `i`.
  CHORD_HOST_DEVICE Chunk operator()(const chord_row_args& m, const Chunk* row, int i, int chunks) const {
    Chunk first = row[i];
    if (!m.silu_mul) return first;
    const Chunk ups = row[chunks + i];
    for (int j = 0; j < kChunkValues / 2; ++j) {
      const float2 g = widen_pair<kType>(first.pairs[j]), u = widen_pair<kType>(ups.pairs[j]);
      first.pairs[j] = round_pair<kType>(silu_mul(g.x, u.x), silu_mul(g.y, u.y));
    }
    return first;
  }
};

template <RowType kType>
struct GeneralRows {
  Gate formula;

  CHORD_HOST_DEVICE Chunk operator()(const chord_row_args& m, const Chunk* row, int i, int chunks) const {
    constexpr int kPairs = kChunkValues / 2;
    const Chunk in[2]{row[m.interleaved ? 2 * i : i],
                      m.silu_mul ? row[m.interleaved ? 2 * i + 1 : chunks + i] : Chunk{}};
    const auto pair = [&](int j) { return widen_pair<kType>(in[j / kPairs].pairs[j % kPairs]); };
    const auto gated = [&](float g, float u) { return apply_gate(formula, g, u); };
    Chunk out;
    for (int j = 0; j < kPairs; ++j) {
      float2 v{relu_squared(pair(j).x), relu_squared(pair(j).y)};
      if (m.interleaved) {
        v = {gated(pair(2 * j).x, pair(2 * j).y), gated(pair(2 * j + 1).x, pair(2 * j + 1).y)};
      } else if (m.silu_mul) {
        v = {gated(pair(j).x, pair(kPairs + j).x), gated(pair(j).y, pair(kPairs + j).y)};
      }
      out.pairs[j] = round_pair<kType>(v.x, v.y);
    }
    return out;
  }
};

}  // namespace chord
