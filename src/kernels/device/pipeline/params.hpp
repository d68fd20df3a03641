// The kernel's argument.
#pragma once

#include <cuda.h>

#include <cstdint>

#include "base/divisor.hpp"
#include "device/pipeline/choices.hpp"
#include "device/pipeline/gate.hpp"
#include "device/pipeline/rings.hpp"

namespace chord {

/// Where each expert's rows are. A *slot* is a position in the order of the experts. It holds a *route*:
/// the entry of `sorted_ids`, or the slot itself where there is none.
struct RoutingParams {
  enum class Kind { kLabels, kOffsets32, kOffsets64, kCounts, kChoices };

  Kind kind;
  int slots;
  const int32_t* labels;      // kLabels: the expert of each block of slots (`expert_ids` or `m_indices`)
  int label_count;            // kLabels
  Divisor slots_per_label;    // kLabels
  const int32_t* sorted_ids;  // indexed layout, and a layer with offsets
  const int32_t* used_slots;  // indexed layout only: `num_tokens_padded`
  Divisor top_k;
  const void* bounds;  // offsets or counts
  int max_m;           // kCounts
  Choices choices;     // kChoices: a small batch of a layer, which the kernel sorts itself
  bool gathers;        // a slot reads row route / top_k, through cp.async; or else its own, through TMA
  bool scatters;       // a slot writes its route's row; or else its own
};

/// A launch's place in a layer's chain of programmatic dependent launches.
enum class Link {
  kAlone,
  kAfterRouting,  // the launch before it may write the routing and x
  kAfterRows,     // the launch before it writes x and its scales, and the routing is complete
};

// A tile of adjacent rows is loaded as boxes of these two heights.
constexpr int kTallBoxRows = 32;
constexpr int kShortBoxRows = 8;

struct GemmParams {
  bool evict_first;     // for weights that only one tile reads
  bool tile_per_block;  // see scheduler/tiles.cuh
  bool gated;           // a gate and its up give one output
  bool early_weights;   // see loaders/weight_warp.cuh
  Link link;

  const void* x;
  const uint8_t* weights;
  uint16_t* out;
  int experts;
  int columns;  // of the output
  int k;
  int input_rows;
  int output_rows;
  packed::Extent extent;
  RoutingParams routing;

  int warm_strips;  // see loaders/warm_up.cuh
  int warm_bytes;   // of each

  Divisor block_m;
  Rings rings;
  WorkShape work;

  uint32_t* queue;     // zero before and after a launch
  uint32_t* arrivals;  // [share][consumer warp], likewise
  float* partials;     // [share][2][block_m * block_n]

  CUtensorMap tall_boxes;
  CUtensorMap short_boxes;

  // Only the general epilogue reads these.
  packed::Slice slice;
  Gate gate;
  bool squares;  // the output is ReLU squared

  bool batch_invariant;  // see math/promotion.cuh

  // Of FP8 rows, one for each row of x. Or null, or the weight of each route: see weighs_in_gemm().
  const float* row_scales;
};

}  // namespace chord
