// The router: scores from logits, and each token's top_k. A warp holds a token's experts in its registers,
// with expert 32 i + lane as a lane's value i.
#include <cuda_bf16.h>

#include <climits>

#include "chord/chord.h"
#include "device/layer/kernels.hpp"
#include "ptx/arithmetic.cuh"
#include "ptx/grid.cuh"
#include "ptx/warp.cuh"

namespace chord {
namespace {

// A key orders the experts as an unsigned number. Every finite value's key is above these two.
constexpr uint32_t kTaken = 0, kUnusable = 1;

// As the models define it, so that scores which vanish give weights which do.
constexpr float kLeastSum = 1e-20F;

__device__ uint32_t key_of(float value) {
  const uint32_t bits = __float_as_uint(value);
  return isfinite(value) ? bits ^ (static_cast<int>(bits) >> 31 | 1U << 31) : kUnusable;
}

template <class Combine>
__device__ float across_lanes(float value, Combine combine) {
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor_sync(ptx::kAllLanes, value, distance));
  return value;
}

__device__ float warp_sum(float value) {
  return across_lanes(value, [](float a, float b) { return a + b; });
}

struct Sigmoid {
  /// The product with 0 makes an infinite logit unusable, with no branch to keep a lane's values from
  /// overlapping.
  __device__ float rank(float logit) const { return fmaf(logit, 0, score(logit)); }

  /// 1 / (1 + e^-logit), as the models compute it: tanh has no digits left for a small score. A division
  /// would branch. The quarters keep the reciprocal out of the subnormal range.
  __device__ float score(float logit) const {
    const float divisor = 0.25F * (1 + expf(-logit)), near = ptx::reciprocal(divisor);
    return 0.25F * fmaxf(fmaf(fmaf(-divisor, near, 1), near, near), 0);  // NaN gives 0
  }
};

struct Softmax {
  template <int kPerLane>
  __device__ explicit Softmax(const float (&logits)[kPerLane]) {
#pragma unroll
    for (const float logit : logits) most = fmaxf(most, logit);
    most = across_lanes(most, [](float a, float b) { return fmaxf(a, b); });
    float sum = 0;
#pragma unroll
    for (const float logit : logits) sum += expf(logit - most);
    reciprocal = 1 / warp_sum(sum);
  }

  __device__ float rank(float logit) const { return score(logit); }
  __device__ float score(float logit) const {
    return fmaxf(expf(logit - most) * reciprocal, 0);
  }  // NaN gives 0

  float most = -INFINITY;
  float reciprocal;
};

/// Past the last expert, it is `absent`.
template <int kPerLane, class Value>
__device__ void load_row(float (&values)[kPerLane], const Value* row, int experts, float absent) {
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    const int expert = 32 * i + ptx::lane();
    values[i] = expert < experts ? static_cast<float>(row[expert]) : absent;
  }
}

/// Removes the best expert of the warp, and gives its id and key to every lane.
template <int kPerLane>
__device__ int take_best(uint32_t (&keys)[kPerLane], uint32_t& best) {
  uint32_t own = kTaken;
#pragma unroll
  for (const uint32_t key : keys) own = max(own, key);
  best = __reduce_max_sync(ptx::kAllLanes, own);
  int first = kPerLane;
#pragma unroll
  for (int i = kPerLane - 1; i >= 0; --i) first = keys[i] == own ? i : first;
  const int expert = __reduce_min_sync(ptx::kAllLanes, own == best ? 32 * first + ptx::lane() : INT_MAX);
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) keys[i] = expert - ptx::lane() == 32 * i ? kTaken : keys[i];
  return expert;
}

/// Lane j ends with the token's route j.
template <int kPerLane, class Scoring>
__device__ void choose(const RouterParams& p, int token, bool is_padding, const float (&logits)[kPerLane],
                       const float (&bias)[kPerLane], Scoring scoring) {
  uint32_t keys[kPerLane];
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    const uint32_t key = key_of(scoring.rank(logits[i]) + bias[i]);
    keys[i] = min(key, 32 * i + ptx::lane() < p.experts ? UINT_MAX : kTaken);
  }

  int id = 0;
  bool usable = false;
#pragma unroll 1
  for (int route = 0; route < p.top_k; ++route) {
    uint32_t key;
    const int expert = take_best(keys, key);
    if (route == ptx::lane()) id = expert, usable = key != kUnusable;
  }

  const int64_t at = int64_t{token} * p.experts + id;
  const float logit = p.logits != nullptr ? p.logits[at] : __uint_as_float(uint32_t{p.logits_bf16[at]} << 16);
  float weight = usable ? scoring.score(logit) : 0;
  if (p.normalizes) weight /= warp_sum(weight) + kLeastSum;
  if (ptx::lane() >= p.top_k) return;
  p.ids[token * p.top_k + ptx::lane()] = is_padding ? -1 : id;
  p.weights[token * p.top_k + ptx::lane()] = is_padding ? 0 : weight * p.scale;
}

template <int kPerLane>
__global__ __launch_bounds__(32 * RouterParams::kWarps) void choose_experts(const RouterParams p) {
  // In this order, so that the GEMM's CTAs take no SM from the kernel that still writes the logits.
  ptx::wait_for_earlier_grid();
  ptx::let_next_grid_start();
  const int token = blockIdx.x * RouterParams::kWarps + ptx::uniform(threadIdx.x / 32);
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
    choose(p, token, is_padding, logits, bias, Softmax(logits));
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
