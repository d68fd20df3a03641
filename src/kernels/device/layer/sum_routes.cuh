// The weighted sum over each token's local routes: in FP32, in the order of the routes, and rounded once.
#pragma once

#include "device/layer/kernels.hpp"
#include "device/rows/chunk.cuh"
#include "formats/pairs.cuh"
#include "ptx/grid.cuh"
#include "ptx/warp.cuh"

namespace chord {

template <RowType kType>
CHORD_DEVICE void add_term(float2 (&sums)[kChunkValues / 2], const uint4& bits, float weight) {
  const auto& term = reinterpret_cast<const Chunk&>(bits);
#pragma unroll
  for (int i = 0; i < kChunkValues / 2; ++i) {
    const float2 value = widen_pair<kType>(term.pairs[i]);
    sums[i] = {fmaf(weight, value.x, sums[i].x), fmaf(weight, value.y, sums[i].y)};
  }
}

template <RowType kType, bool kAdds>
__global__ __launch_bounds__(SumParams::kThreads) void sum_routes(const SumParams p) {
  static_assert(CHORD_MAX_TOP_K <= 32, "each route needs a lane");
  constexpr int kInFlight = 8;
  const int token = blockIdx.x / p.blocks_per_token, first_route = token * p.top_k;
  const int chunk = blockIdx.x % p.blocks_per_token * SumParams::kThreads + threadIdx.x;

  // A lane looks up one route, while the GEMM in front still runs. A route that is not local has no row, and
  // its weight may be anything.
  int expert[]{first_route + ptx::lane()};
  const float given = weighs_in_gemm(kType)   ? 1
                      : ptx::lane() < p.top_k ? p.weights[first_route + ptx::lane()]
                                              : 0;
  p.choices.to_experts(expert, first_route + p.top_k);
  const float weight = expert[0] >= 0 ? given : 0;
  const uint32_t local = __ballot_sync(ptx::kAllLanes, expert[0] >= 0);
  const uint32_t wanted = chunk < p.chunks ? local : 0;
  uint4 added{};
  if (kAdds && chunk < p.chunks) added = static_cast<const uint4*>(p.add)[int64_t{token} * p.chunks + chunk];
  ptx::wait_for_earlier_grid();

  const uint4* rows = static_cast<const uint4*>(p.rows) + int64_t{first_route} * p.chunks + chunk;
  float2 sums[kChunkValues / 2] = {};
  for (int first = 0; first < p.top_k; first += kInFlight) {
    uint4 terms[kInFlight] = {};
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (wanted >> first + i & 1) terms[i] = __ldcs(rows + (first + i) * p.chunks);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i)
      add_term<kType>(sums, terms[i], __shfl_sync(ptx::kAllLanes, weight, first + i));
  }
  if constexpr (kAdds) add_term<kType>(sums, added, 1);
  struct alignas(16) Sums {
    Pair<kType> pairs[kChunkValues / 2];
  } result;
#pragma unroll
  for (int i = 0; i < kChunkValues / 2; ++i)
    result.pairs[i] = as_pair<kType>(round_pair<kType>(sums[i].x, sums[i].y));
  if (chunk < p.chunks) static_cast<Sums*>(p.out)[int64_t{token} * p.chunks + chunk] = result;
}

}  // namespace chord
