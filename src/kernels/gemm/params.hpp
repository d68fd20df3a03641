// The kernel's argument.
#pragma once

#include <cuda.h>

#include <cstdint>

#include "gemm/divisor.hpp"
#include "gemm/rings.hpp"

namespace chord {

/// Where each expert's rows are. A *slot* is a position in `sorted_ids`, or a row where there is none.
struct RoutingParams {
  enum class Kind { kLabels, kOffsets32, kOffsets64, kCounts };

  Kind kind;
  int slots;
  const int32_t* labels;      // kLabels: the expert of each block of slots (`expert_ids` or `m_indices`)
  int label_count;            // kLabels
  Divisor slots_per_label;    // kLabels
  const int32_t* sorted_ids;  // indexed layout only
  const int32_t* used_slots;  // indexed layout only: `num_tokens_padded`
  Divisor top_k;
  const void* bounds;  // offsets or counts
  int max_m;           // kCounts
};

// Up to these sizes, each of the aligner's blocks is a tile.
constexpr int kSmallBatchRows = 64;
constexpr int kSmallBatchBlock = 32;

// A tile of adjacent rows is loaded as boxes of these two heights.
constexpr int kTallBoxRows = 32;
constexpr int kShortBoxRows = 8;

struct GemmParams {
  bool evict_first;     // for weights that only one tile reads
  bool tile_per_block;  // see scheduler/tiles.cuh

  const uint16_t* x;
  const uint8_t* weights;
  uint16_t* out;
  int experts;
  int n;
  int k;
  int input_rows;
  int output_rows;
  packed::Extent extent;
  RoutingParams routing;

  Divisor block_m;
  Rings rings;
  WorkShape work;

  uint32_t* queue;     // zero before and after a launch
  uint32_t* arrivals;  // [share][consumer warp], likewise
  float* partials;     // [share][2][block_m * block_n]

  CUtensorMap tall_boxes;
  CUtensorMap short_boxes;

  /// Whether rows come through cp.async, not through the tensor maps.
  [[nodiscard]] CHORD_HOST_DEVICE bool gathers() const { return routing.sorted_ids != nullptr; }
};

}  // namespace chord
