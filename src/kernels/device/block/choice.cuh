// Every CTA chooses every token's experts for itself, which saves an exchange. A warp takes one token.
#pragma once

#include "device/block/exchange.cuh"
#include "device/block/routed_pass.cuh"
#include "device/routing/top_k.cuh"

namespace chord::block {

class Chooser {
 public:
  CHORD_DEVICE Chooser(const Cta& cta, Team team)
      : cta_(cta),
        p_(cta.params),
        rule_(p_.rule),
        team_(team),
        token_(team.warp),
        is_padding_(rule_.padding != nullptr && rule_.padding[token_] != 0),
        logits_(cta.at<float>(p_.logits.offset + token_ * p_.logits.pitch)),
        bias_(cta.at<float>(p_.bias_offset)),
        map_(cta.at<int32_t>(p_.map_offset)) {}

  /// Fills the Routes.
  CHORD_DEVICE void run() const {
    if (token_ == 0 && cta_.has(kRouter)) blank_exchange(p_);
    prepare();
    if (cta_.has(kRouter)) {
      const int chunks = p_.logits.chunks;
      wait_until_blank(p_);
      gather<4>(cta_, p_.logits, token_ * chunks, (token_ + 1) * chunks, 32, [](int) { return true; });
      __syncwarp();
    }
    const Softmax softmax = rule_.softmax ? token_softmax() : Softmax{};
    const Chosen chosen = rule_.softmax ? top_k(softmax) : top_k(Sigmoid{});
    const int expert = local_expert(chosen.id);
    warm(expert);
    const float logit = logits_[chosen.id];
    const Route route =
        Route::of(rule_, chosen, rule_.softmax ? softmax.score(logit) : Sigmoid{}.score(logit), is_padding_);
    if (blockIdx.x == 0) route.store(rule_, token_);
    list(expert, route.weight);
  }

 private:
  static constexpr int kBatch = 4;  // of a lane's experts, whose scores overlap

  CHORD_DEVICE void sync() const { ptx::wait_named<2>(team_.threads()); }

  /// All that does not wait for the router's GEMM.
  CHORD_DEVICE void prepare() const {
    Routes& routes = cta_.routes();
    const auto copy_or = [&](auto* to, const auto* from, int id, auto absent) {
      if (from != nullptr) {
        ptx::copy_word(ptx::shared_address(to + id), from + id);
      } else {
        to[id] = absent;
      }
    };
#pragma unroll 1
    for (int id = team_.thread(); id < rule_.experts; id += team_.threads()) {
      copy_or(bias_, rule_.bias, id, 0.0F);
      copy_or(map_, p_.expert_map, id, id);
    }
    if (!cta_.has(kRouter)) {
#pragma unroll 1
      for (int first = ptx::lane(); first < rule_.experts; first += 32 * kBatch) {
        float values[kBatch];
#pragma unroll
        for (int i = 0; i < kBatch; ++i)
          values[i] = rule_.logit(token_, min(first + 32 * i, rule_.experts - 1));
#pragma unroll
        for (int i = 0; i < kBatch; ++i) logits_[min(first + 32 * i, rule_.experts - 1)] = values[i];
      }
    }
    if (token_ == 0) {
      routes.is_active[ptx::lane()] = 0;
      reinterpret_cast<uint2*>(routes.zeros)[ptx::lane()] = {};
    }
#pragma unroll 1
    for (int i = team_.thread(); i < cta_.tokens() * rule_.top_k * kRowGroup; i += team_.threads())
      routes.route_of[0][i] = Routes::kNone, routes.weight_of[0][i] = 0;
    ptx::wait_for_copies();
    sync();
  }

  /// Calls `body(i, logits)` for this lane's values from i on. Those past the last expert have no score.
  template <class Body>
  CHORD_DEVICE void for_each_batch(Body body) const {
#pragma unroll 1
    for (int first = 0; 32 * first < rule_.experts; first += kBatch) {
      float logits[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) logits[i] = value_or(logits_, first + i, -INFINITY);
      body(first, logits);
    }
  }

  CHORD_DEVICE float value_or(const float* values, int i, float absent) const {
    const int id = 32 * i + ptx::lane();
    return id < rule_.experts ? values[id] : absent;
  }

  /// Or -1.
  CHORD_DEVICE int local_expert(int id) const {
    const int expert = map_[id];
    return static_cast<uint32_t>(expert) < p_.local_experts && ptx::lane() < rule_.top_k && !is_padding_
               ? expert
               : -1;
  }

  template <class Scoring>
  CHORD_DEVICE Chosen top_k(const Scoring& scoring) const {
    return take_top_k(rule_.top_k, [&](auto body) {
      for_each_batch([&](int first, const float(&logits)[kBatch]) {
#pragma unroll
        for (int i = 0; i < kBatch; ++i)
          body(first + i, key_of(scoring, logits[i], value_or(bias_, first + i, NAN)));
      });
    });
  }

  CHORD_DEVICE Softmax token_softmax() const {
    return Softmax::of([&](auto body) {
      for_each_batch([&](int, const float(&logits)[kBatch]) {
#pragma unroll
        for (const float logit : logits) body(logit);
      });
    });
  }

  /// Memory gets to work on the experts while they are weighed and listed.
  CHORD_DEVICE void warm(int own_expert) const {
#pragma unroll 1
    for (int route = 0; route < min(rule_.top_k, p_.routed[kGateUp].warm_count); ++route) {
      const int expert = __shfl_sync(ptx::kAllLanes, own_expert, route);
      if (expert >= 0) warm_expert(p_.routed[kGateUp], expert);
    }
  }

  /// An expert map may send several of a token's routes to one expert. The first then stands for them all.
  CHORD_DEVICE static void merge_repeats(int& expert, float& weight) {
    const uint32_t same = __match_any_sync(ptx::kAllLanes, expert);
    uint32_t repeats = __ballot_sync(ptx::kAllLanes, expert >= 0 && __ffs(same) - 1 != ptx::lane());
    if (repeats >> ptx::lane() & 1) expert = -1;
    for (const float own = weight; repeats != 0; repeats &= repeats - 1) {
      const float other = __shfl_sync(ptx::kAllLanes, own, __ffs(repeats) - 1);
      if (same & repeats & -repeats) weight += other;
    }
  }

  CHORD_DEVICE void list(int expert, float weight) const {
    Routes& routes = cta_.routes();
    const int number = token_ * rule_.top_k + ptx::lane();
    if (p_.expert_map != nullptr) merge_repeats(expert, weight);
    if (ptx::lane() < rule_.top_k) routes.is_local[number] = expert >= 0;
    if (expert >= 0) atomicOr(&routes.is_active[expert >> 5], 1U << (expert & 31));
    if (ptx::lane() == 0)
      routes.shared_weights[token_] =
          p_.dense[kRouter].last_row != nullptr ? Sigmoid{}.score(logits_[rule_.experts]) : 1;
    sync();

    const int so_far = ptx::inclusive_sum(__popc(routes.is_active[ptx::lane()]));
    const int with_own_word = __shfl_sync(ptx::kAllLanes, so_far, expert >> 5);
    if (team_.thread() == 31) routes.active = so_far;
    if (expert < 0) return;
    const int active = with_own_word - __popc(routes.is_active[expert >> 5] >> (expert & 31));
    routes.experts[active] = expert;
    routes.route_of[active][token_] = number;
    routes.weight_of[active][token_] = weight;
  }

  const Cta& cta_;
  const Params& p_;
  const RouterParams& rule_;
  Team team_;
  int token_;
  bool is_padding_;
  float* logits_;
  float* bias_;
  int32_t* map_;
};

}  // namespace chord::block
