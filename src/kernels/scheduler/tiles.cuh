// Numbers the tiles of all experts, and finds the rows of a tile by its number.
#pragma once

#include "gemm/shared_memory.hpp"
#include "ptx/warp.cuh"

namespace chord {

struct Tile {
  int expert;
  int first_slot;
  int rows;
  bool only_tile;
};

/// A two-level search by one warp: each lane counts the tiles of a chunk of up to 32 experts.
class TileIndex {
 public:
  CHORD_DEVICE TileIndex(const ExpertSpan* spans, int experts) : chunk_(ceil_div(experts, 32)) {
    const int end = min(experts, (ptx::lane() + 1) * chunk_);
    int tiles = 0;
#pragma unroll 4
    for (int e = ptx::lane() * chunk_; e < end; ++e) tiles += spans[e].tiles;
    tiles_through_chunk_ = ptx::inclusive_sum(tiles);
  }

  CHORD_DEVICE int tiles() const { return __shfl_sync(ptx::kAllLanes, tiles_through_chunk_, 31); }

  CHORD_DEVICE Tile find(const ExpertSpan* spans, int experts, int tile) const {
    const int first_expert = descend(tiles_through_chunk_, tile) * chunk_;
    const int candidate = first_expert + ptx::lane();
    const int tiles = candidate < experts ? spans[candidate].tiles : 0;
    const int expert = first_expert + descend(ptx::inclusive_sum(tiles), tile);

    // Row groups are dealt out evenly: a narrow last tile would stream the weights for little work.
    const ExpertSpan span = spans[expert];
    if (span.tiles == 1) return {expert, span.begin, span.end - span.begin, true};
    const int groups = ceil_div(span.end - span.begin, kRowGroup);
    const int each = static_cast<uint32_t>(groups) / span.tiles;
    const int wider = groups - each * span.tiles;
    const int first_slot = span.begin + (tile * each + min(tile, wider)) * kRowGroup;
    return {expert, first_slot, min((each + (tile < wider ? 1 : 0)) * kRowGroup, span.end - first_slot), false};
  }

 private:
  /// Returns the lane whose range holds `tile`, and makes `tile` relative to that range.
  CHORD_DEVICE static int descend(int tiles_through_lane, int& tile) {
    const bool before = tiles_through_lane <= tile;
    tile -= __reduce_max_sync(ptx::kAllLanes, before ? tiles_through_lane : 0);
    return __popc(__ballot_sync(ptx::kAllLanes, before));
  }

  int chunk_;
  int tiles_through_chunk_;
};

}  // namespace chord
