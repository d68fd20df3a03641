// The kernels before and after a layer's GEMMs.
#pragma once

#include "base/row_type.hpp"
#include "device/pipeline/choices.hpp"
#include "device/pipeline/gate.hpp"
#include "device/routing/router_rule.hpp"

namespace chord {

constexpr int kRouterWarps = 4;  // each takes one token

/// A stable sort of the local routes by expert. Any grid of such blocks gives the same result.
struct SortParams {
  static constexpr int kThreads = 1024;
  static constexpr int kPlacingWarps = 8;

  Choices choices;
  int routes;
  int warp_shift;       // each placing warp takes 2^warp_shift routes, and the grid covers them all
  int64_t* offsets;     // [experts + 1]
  int32_t* sorted_ids;  // [routes]
};

/// Each token's weighted sum over its local routes. A block takes kThreads chunks of one token.
struct SumParams {
  static constexpr int kThreads = 128;

  Choices choices;
  const float* weights;  // [tokens, top_k]
  const void* rows;      // [tokens * top_k, 8 * chunks]
  void* out;             // [tokens, 8 * chunks]
  int top_k;
  int chunks;
  int blocks_per_token;
  const void* add;  // like `out`; only sum_and_add_entry() reads it
};

/// The activation, where an adapter's product comes before it. A thread takes one chunk of a slot's result.
struct AdaptParams {
  static constexpr int kThreads = 128;

  const void* sums;   // of each slot
  const void* added;  // of each route
  const int32_t* sorted_ids;
  const int64_t* slots;  // how many there are
  const float* weights;
  void* by_slot;   // the result, for down
  void* by_route;  // and for the adapter
  float* factors;  // of each route: what down multiplies its sums by
  int chunks;      // in a row of the result
  bool gated;
  bool interleaved;  // `added` is
  Gate gate;
};

const void* adapt_entry(RowType type);
const void* choose_experts_entry(int experts);
const void* sort_routes_entry();
const void* sum_and_add_entry(RowType type);

template <RowType kType>
const void* sum_routes_entry();
template <>
const void* sum_routes_entry<RowType::kBf16>();
template <>
const void* sum_routes_entry<RowType::kFp16>();

/// For rows of a GEMM's output type.
inline const void* sum_entry(RowType type, bool adds) {
  if (adds) return sum_and_add_entry(type);
  return type == RowType::kFp16 ? sum_routes_entry<RowType::kFp16>() : sum_routes_entry<RowType::kBf16>();
}

}  // namespace chord
