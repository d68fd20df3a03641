// The kernels before and after a layer's GEMMs.
#pragma once

#include "pipeline/choices.hpp"

namespace chord {

/// As chord_router. A warp takes one token.
struct RouterParams {
  static constexpr int kWarps = 4;

  const float* logits;  // one of these two
  const uint16_t* logits_bf16;
  const float* bias;       // or null
  const uint8_t* padding;  // or null
  int32_t* ids;
  float* weights;
  int tokens;
  int experts;
  int top_k;
  float scale;
  bool softmax;
  bool normalizes;
};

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
  const void* rows;      // BF16 [tokens * top_k, 8 * chunks]
  void* out;             // BF16 [tokens, 8 * chunks]
  int top_k;
  int chunks;
  int blocks_per_token;
  const void* add;  // like `out`; only sum_and_add_entry() reads it
};

const void* choose_experts_entry(int experts);
const void* sort_routes_entry();
const void* sum_routes_entry();
const void* sum_and_add_entry();

}  // namespace chord
