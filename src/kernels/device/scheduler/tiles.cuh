// Numbers the tiles of all experts, and finds the rows of a tile by its number.
#pragma once

#include "device/routing/expert_spans.cuh"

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

  CHORD_DEVICE Tile find(const GemmParams& p, int tile) const {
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

/// The same for a layer's small batch, after sort_small_batch(): an expert's routes are a tile, or several.
class RouteTiles {
 public:
  CHORD_DEVICE RouteTiles(const GemmParams& p, const SortedRoute* sorted) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const SortedRoute slot = sorted[32 * half + ptx::lane()];
      const bool local = slot.expert < CHORD_MAX_EXPERTS;
      const bool starts = local && p.block_m.divide(slot.rank) * p.block_m.value == slot.rank;
      starts_ |= uint64_t{__ballot_sync(ptx::kAllLanes, starts)} << 32 * half;
      local_slots_ += __popc(__ballot_sync(ptx::kAllLanes, local));
    }
  }

  CHORD_DEVICE int count() const { return __popcll(starts_); }

  CHORD_DEVICE Tile find(const SortedRoute* sorted, int tile) const {
    const int first = start_of(tile);
    return {sorted[first].expert, first, min(start_of(tile + 1), local_slots_) - first, true};
  }

 private:
  /// The number of slots that belong to earlier tiles.
  CHORD_DEVICE int start_of(int tile) const {
    const auto earlier = [&](int slot) CHORD_INLINE {
      return __popc(__ballot_sync(ptx::kAllLanes, __popcll(starts_ << 63 - slot) <= tile));
    };
    return earlier(ptx::lane()) + earlier(32 + ptx::lane());
  }

  uint64_t starts_ = 0;
  int local_slots_ = 0;
};

/// Tiles cut from the expert table. The widest come first, so that the CTAs finish together on cheap ones.
/// Within a width, a tile is found by a two-level search: each lane counts a chunk of the experts.
class ExpertTiles {
 public:
  CHORD_DEVICE ExpertTiles(const ExpertSpan* spans, int experts) {
    int tiles = 0, widest = 0;
    for_own_chunk(spans, experts, [&](int expert_tiles, int groups) CHORD_INLINE {
      tiles += expert_tiles;
      widest = max(widest, groups);
    });
    count_ = __reduce_add_sync(ptx::kAllLanes, tiles);
    next_groups_ = __reduce_max_sync(ptx::kAllLanes, widest);
  }

  /// Only overlapping offsets can reach the limit, which keeps the count of units from overflowing.
  CHORD_DEVICE int count(const GemmParams& p) const {
    return min(count_, p.work.panels.divide(INT_MAX - (1 << 24)));
  }

  /// Tiles must be asked for in ascending order.
  CHORD_DEVICE Tile find(const GemmParams& p, const ExpertSpan* spans, int tile) {
    while (tile >= __shfl_sync(ptx::kAllLanes, tiles_through_chunk_, 31)) enter_next_width(spans, p.experts);
    tile -= wider_tiles_;
    const int first_expert = descend(tiles_through_chunk_ - wider_tiles_, tile) * ceil_div(p.experts, 32);
    const int candidate = first_expert + ptx::lane();
    const int tiles =
        candidate < p.experts && spans[candidate].groups == groups_ ? spans[candidate].tiles : 0;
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

  template <class Visit>
  CHORD_DEVICE static void for_own_chunk(const ExpertSpan* spans, int experts, Visit visit) {
    const int chunk = ceil_div(experts, 32), end = min(experts, (ptx::lane() + 1) * chunk);
#pragma unroll 4
    for (int e = ptx::lane() * chunk; e < end; ++e) visit(spans[e].tiles, spans[e].groups);
  }

  CHORD_DEVICE void enter_next_width(const ExpertSpan* spans, int experts) {
    groups_ = next_groups_;
    int tiles = 0, narrower = 0;
    for_own_chunk(spans, experts, [&](int expert_tiles, int groups) CHORD_INLINE {
      if (groups == groups_) tiles += expert_tiles;
      if (groups < groups_) narrower = max(narrower, groups);
    });
    next_groups_ = __reduce_max_sync(ptx::kAllLanes, narrower);
    wider_tiles_ = __shfl_sync(ptx::kAllLanes, tiles_through_chunk_, 31);
    tiles_through_chunk_ = wider_tiles_ + ptx::inclusive_sum(tiles);
  }

  int count_;
  int groups_ = 0;  // the width that the last tile was found in
  int next_groups_;
  int wider_tiles_ = 0;
  int tiles_through_chunk_ = 0;  // those, and the tiles of this width up to this lane's last expert
};

/// Whichever of the three a launch needs. One scheduler serves them all, which keeps its code short.
class Tiles {
 public:
  CHORD_DEVICE Tiles() {}

  /// Comes before find().
  CHORD_DEVICE int count(const GemmParams& p, const SortedRoute* sorted, const ExpertSpan* spans,
                         int used_slots) {
    if (p.routing.kind == RoutingParams::Kind::kChoices) return (routes_ = RouteTiles(p, sorted)).count();
    if (p.tile_per_block) return (blocks_ = BlockTiles(p, used_slots)).count(p);
    return (experts_ = ExpertTiles(spans, p.experts)).count(p);
  }

  CHORD_DEVICE Tile find(const GemmParams& p, const SortedRoute* sorted, const ExpertSpan* spans, int tile) {
    if (p.routing.kind == RoutingParams::Kind::kChoices) return routes_.find(sorted, tile);
    return p.tile_per_block ? blocks_.find(p, tile) : experts_.find(p, spans, tile);
  }

 private:
  union {
    BlockTiles blocks_;
    RouteTiles routes_;
    ExpertTiles experts_;
  };
};

}  // namespace chord
