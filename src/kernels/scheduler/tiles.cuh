// Numbers the tiles of all experts, and finds the rows of a tile by its number.
#pragma once

#include "routing/front_end.cuh"

namespace chord {

struct Tile {
  int expert;
  int first_slot;
  int rows;
  bool only_tile;
};

/// In a batch of a few tokens, the time to the first weight request is what counts. Each of the aligner's
/// blocks is then a tile, which needs no expert table. A tile may have no rows.
class BlockTiles {
 public:
  CHORD_DEVICE BlockTiles(const GemmParams& p, int used_slots)
      : used_slots_(clamp_to(used_slots, p.routing.slots)) {}

  CHORD_DEVICE int count(const GemmParams& p) const {
    return p.routing.slots_per_label.divide_up(used_slots_);
  }

  CHORD_DEVICE Tile find(const GemmParams& p, const ExpertSpan*, int tile) const {
    const int block = p.routing.slots_per_label.value, slot = tile * block + ptx::lane();
    const int expert = p.routing.labels[tile];
    const int id = ptx::lane() < block && slot < used_slots_ ? p.routing.sorted_ids[slot] : -1;
    const uint32_t real =
        __ballot_sync(ptx::kAllLanes, in_range(id, p.output_rows) && in_range(expert, p.experts));
    return {expert, tile * block, 32 - __clz(real), true};
  }

 private:
  int used_slots_;
};

/// Tiles cut from the expert table, found by a two-level search: each lane counts a chunk of the experts.
class ExpertTiles {
 public:
  CHORD_DEVICE ExpertTiles(const ExpertSpan* spans, int experts) : chunk_(ceil_div(experts, 32)) {
    const int end = min(experts, (ptx::lane() + 1) * chunk_);
    int tiles = 0;
#pragma unroll 4
    for (int e = ptx::lane() * chunk_; e < end; ++e) tiles += spans[e].tiles;
    tiles_through_chunk_ = ptx::inclusive_sum(tiles);
  }

  /// Only overlapping offsets can reach the limit, which keeps the count of units from overflowing.
  CHORD_DEVICE int count(const GemmParams& p) const {
    return min(__shfl_sync(ptx::kAllLanes, tiles_through_chunk_, 31),
               p.work.panels.divide(INT_MAX - (1 << 24)));
  }

  CHORD_DEVICE Tile find(const GemmParams& p, const ExpertSpan* spans, int tile) const {
    const int first_expert = descend(tiles_through_chunk_, tile) * chunk_;
    const int candidate = first_expert + ptx::lane();
    const int tiles = candidate < p.experts ? spans[candidate].tiles : 0;
    const int expert = first_expert + descend(ptx::inclusive_sum(tiles), tile);

    // Row groups are dealt out evenly: a narrow last tile would stream the weights for little work.
    const ExpertSpan span = spans[expert];
    if (span.tiles == 1) return {expert, span.begin, span.end - span.begin, true};
    const int groups = ceil_div(span.end - span.begin, kRowGroup);
    const int each = static_cast<uint32_t>(groups) / span.tiles;
    const int wider = groups - each * span.tiles;
    const int first_slot = span.begin + (tile * each + min(tile, wider)) * kRowGroup;
    return {expert, first_slot, min((each + (tile < wider ? 1 : 0)) * kRowGroup, span.end - first_slot),
            false};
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
