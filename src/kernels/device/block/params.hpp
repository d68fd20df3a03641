// The argument of the kernel that runs a whole block, and the start of its shared memory.
//
// A *unit* is some channels of a matrix over all of K. The CTAs take units in turn, so none splits a sum with
// another. A *piece* is one step of a unit's K, which a warp holds in its registers. A *quad* is four
// adjacent packed channels, which of gated weights are two gates and their two ups.
#pragma once

#include <vector_types.h>

#include <cstdint>

#include "base/divisor.hpp"
#include "device/pipeline/gate.hpp"
#include "device/pipeline/shared_memory.hpp"
#include "device/routing/router_rule.hpp"

namespace chord::block {

constexpr int kWarps = 20;
constexpr int kThreads = 32 * kWarps;
constexpr int kMostRoutes = 128;
constexpr int kUnitQuads = 8;  // of packed weights: a warp's quarter of a brick
constexpr int kUnitChannels = kUnitQuads * packed::kThreadChannels;
constexpr int kTileQuads = 2;  // a *tile* is the rows of dense weights in one MMA
constexpr int kDenseStepK = 256;
static_assert(CHORD_MAX_BLOCK_TOKENS == kRowGroup, "every expert multiplies all the tokens, in one MMA");

/// Rows in shared memory, with zeros up to a whole step.
struct Rows {
  const uint4* source;  // dense, in global memory
  int count;
  int chunks;
  Divisor padded_chunks;
  int offset;
  int pitch;  // an odd number of chunks, so that ldmatrix meets no bank twice
};

/// 16-bit weights, [channels, k].
struct DenseMatrix {
  const uint16_t* weights;
  const uint16_t* last_row;  // if that lies elsewhere
  int channels;
  int k;
  int first_up;    // of gated weights, whose gates come first; or 0
  int tile_quads;  // that are real
  int tile_shift;  // a unit has 2^tile_shift tiles
  int units;       // 0 where the block has no such matrix
  Divisor steps;
  int warm_rows;  // that each CTA asks L2 for ahead of the pass
  Rows rows;      // that it multiplies
};

struct PackedMatrix {
  const uint8_t* weights;
  packed::Extent extent;
  packed::Slice slice;
  int channels;
  Divisor steps;
  Divisor units;   // of one expert
  int warm_count;  // how many experts L2 is asked for ahead: of each token in gate_up, and in all in down
  int warm_bytes;  // each CTA's part of one
  Rows rows;
};

enum Dense { kRouter, kSharedGateUp, kSharedDown };
enum Routed { kGateUp, kDown };

struct Params {
  RouterParams rule;
  const int32_t* expert_map;  // or null
  int local_experts;
  Divisor ctas;
  Divisor tokens;

  DenseMatrix dense[3];  // the router's row after the experts', if it has one, gates the shared expert
  PackedMatrix routed[2];
  Rows logits;
  bool rounds_logits;  // to the type of x
  Gate gate;
  bool gated;  // or else the activation is ReLU squared

  const uint16_t* add;  // or null
  uint16_t* out;
  uint16_t* shared_out;  // or null, to add it to `out`

  uint32_t* arrivals;  // zero before and after a launch
  uint4* exchange;     // holds the source of all rows but x
  int exchange_chunks;

  // In shared memory.
  int bias_offset;
  int map_offset;
  int dense_sums_offset;
  int routed_sums_offset;
};

/// An *active* expert is a local one that some token has chosen.
struct alignas(16) Routes {
  static constexpr uint8_t kNone = 0xff;

  uint32_t zeros[2 * packed::kStepK / sizeof(uint32_t)];  // a step of the row of a token with no such route
  uint32_t is_active[CHORD_MAX_EXPERTS / 32];
  uint64_t x_has_arrived;                    // a barrier
  int active;                                // how many experts are
  uint16_t experts[kMostRoutes];             // the active ones, in order
  uint8_t route_of[kMostRoutes][kRowGroup];  // by active expert and token
  float weight_of[kMostRoutes][kRowGroup];   // likewise
  bool is_local[kMostRoutes];                // by route
  float shared_weights[kRowGroup];
};

/// The kernel for a format with 16-bit rows, or null if this build leaves it out.
const void* entry_of(int format);

}  // namespace chord::block
