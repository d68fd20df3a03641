// The router's rules: scores from logits, and a token's top_k. A warp takes one token, with expert
// 32 i + lane as a lane's value i.
#pragma once

#include <climits>

#include "device/routing/router_rule.hpp"
#include "ptx/arithmetic.cuh"
#include "ptx/warp.cuh"

namespace chord {

// A key orders the experts as an unsigned number. Every finite value's key lies between the last two.
constexpr uint32_t kTaken = 0, kUnusable = 1, kUnknown = UINT_MAX;

template <class Scoring>
CHORD_DEVICE uint32_t key_of(const Scoring& scoring, float logit, float bias) {
  const float value = scoring.rank(logit) + bias;
  const uint32_t bits = __float_as_uint(value);
  return isfinite(value) ? bits ^ (static_cast<int>(bits) >> 31 | 1U << 31) : kUnusable;
}

template <class Combine>
CHORD_DEVICE float across_lanes(float value, Combine combine) {
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor_sync(ptx::kAllLanes, value, distance));
  return value;
}

CHORD_DEVICE float warp_sum(float value) {
  return across_lanes(value, [](float a, float b) { return a + b; });
}

struct Sigmoid {
  /// The product with 0 makes an infinite logit unusable, with no branch to keep a lane's values from
  /// overlapping.
  CHORD_DEVICE float rank(float logit) const { return fmaf(logit, 0, score(logit)); }

  /// 1 / (1 + e^-logit), as the models compute it: tanh has no digits left for a small score. A division
  /// would branch. The quarters keep the reciprocal out of the subnormal range.
  CHORD_DEVICE float score(float logit) const {
    const float divisor = 0.25F * (1 + expf(-logit)), near = ptx::reciprocal(divisor);
    return 0.25F * fmaxf(fmaf(fmaf(-divisor, near, 1), near, near), 0);  // NaN gives 0
  }
};

struct Softmax {
  /// `for_each(body)` calls `body(logit)` for each of this lane's, in order.
  template <class ForEach>
  CHORD_DEVICE static Softmax of(ForEach for_each) {
    float most = -INFINITY, sum = 0;
    for_each([&](float logit) { most = fmaxf(most, logit); });
    most = across_lanes(most, [](float a, float b) { return fmaxf(a, b); });
    for_each([&](float logit) { sum += expf(logit - most); });
    return {most, 1 / warp_sum(sum)};
  }

  CHORD_DEVICE float rank(float logit) const { return score(logit); }

  /// NaN gives 0.
  CHORD_DEVICE float score(float logit) const { return fmaxf(expf(logit - most) * reciprocal, 0); }

  float most;
  float reciprocal;
};

/// A lane's best few experts, in order. Few lanes win more routes than that.
struct Shortlist {
  static constexpr int kLength = 3;

  /// In the order of the ids, so that a tie goes to the lower.
  CHORD_DEVICE void offer(uint32_t key, int id) {
#pragma unroll
    for (int i = kLength - 1; i >= 0; --i) {
      if (key > keys[i]) keys[i] = key, ids[i] = id;
      if (i > 0 && key > keys[i - 1]) keys[i] = keys[i - 1], ids[i] = ids[i - 1];
    }
  }

  CHORD_DEVICE void drop_best() {
#pragma unroll
    for (int i = 1; i < kLength; ++i) keys[i - 1] = keys[i], ids[i - 1] = ids[i];
    keys[kLength - 1] = kUnknown;
  }

  uint32_t keys[kLength] = {kTaken, kTaken, kTaken};
  int ids[kLength] = {-1, -1, -1};
};

struct Chosen {
  int id = 0;
  bool usable = false;
};

/// Lane j gets the token's route j. `for_each(body)` calls `body(i, key)` for each of this lane's values, in
/// order. It is called again whenever a lane's list runs out.
template <class ForEach>
CHORD_DEVICE Chosen take_top_k(int top_k, ForEach for_each) {
  Chosen chosen;
  uint32_t taken = 0;
#pragma unroll 1
  for (int route = 0; route < top_k;) {
    Shortlist own;
    for_each([&](int i, uint32_t key) { own.offer(taken >> i & 1 ? kTaken : key, 32 * i + ptx::lane()); });
#pragma unroll 1
    for (; route < top_k; ++route) {
      const uint32_t best = __reduce_max_sync(ptx::kAllLanes, own.keys[0]);
      const int id = __reduce_min_sync(ptx::kAllLanes, own.keys[0] == best ? own.ids[0] : INT_MAX);
      if (best == kUnknown) break;
      if (route == ptx::lane()) chosen = {id, best != kUnusable};
      if (id == own.ids[0]) taken |= 1U << (id >> 5), own.drop_best();
    }
  }
  return chosen;
}

struct Route {
  int id;  // -1 for a token that is padding
  float weight;

  /// The whole warp calls this, each lane with the score of its choice.
  CHORD_DEVICE static Route of(const RouterParams& p, Chosen chosen, float score, bool is_padding) {
    constexpr float kLeastSum =
        1e-20F;  // as in the models, so that scores which vanish give weights which do
    float weight = chosen.usable ? score : 0;
    if (p.normalizes) weight /= warp_sum(weight) + kLeastSum;
    return is_padding ? Route{-1, 0} : Route{chosen.id, weight * p.scale};
  }

  CHORD_DEVICE void store(const RouterParams& p, int token) const {
    if (ptx::lane() >= p.top_k) return;
    p.ids[token * p.top_k + ptx::lane()] = id;
    p.weights[token * p.top_k + ptx::lane()] = weight;
  }
};

}  // namespace chord
