// The router of a layer. A warp takes one token.
#include <cuda_bf16.h>

#include "chord/chord.h"
#include "device/layer/kernels.hpp"
#include "device/routing/top_k.cuh"
#include "ptx/grid.cuh"

namespace chord {
namespace {

/// Past the last expert, it is `absent`.
template <int kPerLane, class Value>
__device__ void load_row(float (&values)[kPerLane], const Value* row, int experts, float absent) {
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    const int expert = 32 * i + ptx::lane();
    values[i] = expert < experts ? static_cast<float>(row[expert]) : absent;
  }
}

template <int kPerLane, class Scoring>
__device__ void choose(const RouterParams& p, int token, bool is_padding, const float (&logits)[kPerLane],
                       const float (&bias)[kPerLane], Scoring scoring) {
  uint32_t keys[kPerLane];
#pragma unroll
  for (int i = 0; i < kPerLane; ++i)
    keys[i] = min(key_of(scoring, logits[i], bias[i]), 32 * i + ptx::lane() < p.experts ? UINT_MAX : kTaken);
  const Chosen chosen = take_top_k(p.top_k, [&](auto body) {
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) body(i, keys[i]);
  });
  Route::of(p, chosen, scoring.score(p.logit(token, chosen.id)), is_padding).store(p, token);
}

template <int kPerLane>
__global__ __launch_bounds__(32 * kRouterWarps) void choose_experts(const RouterParams p) {
  // In this order, so that the GEMM's CTAs take no SM from the kernel that still writes the logits.
  ptx::wait_for_earlier_grid();
  ptx::let_next_grid_start();
  const int token = blockIdx.x * kRouterWarps + ptx::uniform(threadIdx.x / 32);
  if (token >= p.tokens) return;

  float logits[kPerLane], bias[kPerLane];
  const bool is_padding = p.padding != nullptr && p.padding[token] != 0;
  load_row(bias, p.bias, p.bias != nullptr ? p.experts : 0, 0);
  const int64_t row = int64_t{token} * p.experts;
  if (p.logits != nullptr) {
    load_row(logits, p.logits + row, p.experts, -INFINITY);
  } else {
    load_row(logits, reinterpret_cast<const __nv_bfloat16*>(p.logits_bf16) + row, p.experts, -INFINITY);
  }
  if (p.softmax) {
    choose(p, token, is_padding, logits, bias, Softmax::of([&](auto body) {
#pragma unroll
             for (const float logit : logits) body(logit);
           }));
  } else {
    choose(p, token, is_padding, logits, bias, Sigmoid{});
  }
}

template <int kPerLane, int... kLarger>
const void* least_entry(int experts) {
  if constexpr (sizeof...(kLarger) > 0) {
    if (experts > 32 * kPerLane) return least_entry<kLarger...>(experts);
  }
  return reinterpret_cast<const void*>(&choose_experts<kPerLane>);
}

}  // namespace

const void* choose_experts_entry(int experts) {
  return least_entry<4, 8, 12, 16, CHORD_MAX_EXPERTS / 32>(experts);
}

}  // namespace chord
