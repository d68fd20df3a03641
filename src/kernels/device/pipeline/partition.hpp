// How the work is cut into the items that CTAs claim. It depends on the routing and the grid alone, never on
// timing, which is why stream-K gives the same bits every time.
//
// A *unit* is one tile of rows times one panel of block_n channels, over all of K. Items hold whole units
// until the last, incomplete wave; with stream-K, that wave's steps are dealt out in equal *shares*.
#pragma once

#include "base/divisor.hpp"

namespace chord {

/// What the host knows of the work.
struct WorkShape {
  Divisor panels;  // per tile
  Divisor steps;   // per unit
  Divisor units_per_item;
  Divisor ctas;
  bool stream_k;
};

/// A run of whole units of one tile, or one piece of a unit that several shares split.
struct Segment {
  int tile;
  int first_panel;
  int panels;
  int first_step;
  int steps;        // per panel
  int pieces;       // 1 for whole units
  int first_share;  // of a split unit; its pieces belong to consecutive shares
  int piece;
};

/// What is left of an item.
struct Cursor {
  int unit;
  int step;
  int steps_left;
  int share;
};

/// A share holds the end of one unit and the start of the next at most, so it needs two slots.
CHORD_HOST_DEVICE constexpr int partial_slot(int first_share, int piece) {
  return 2 * (first_share + piece) + (piece == 0 ? 1 : 0);
}

class Partition {
 public:
  // Adding up partial sums takes about as long as this many steps, so no split may save less.
  static constexpr int kSplitCostSteps = 6;
  static constexpr int kLeastShareSteps = 3;
  // CTAs finish items of this size far apart. The last full wave then goes out in quarter items instead.
  static constexpr int kLargeItemUnits = 8;

  CHORD_HOST_DEVICE Partition(const WorkShape& shape, int tiles) : units_(tiles * shape.panels.value) {
    whole_items_ = shape.units_per_item.divide_up(units_);
    items_ = whole_items_;
    if (!shape.stream_k) return;
    const int item_units = shape.units_per_item.value;
    const bool large_items = item_units >= kLargeItemUnits;
    const int full_items = shape.units_per_item.divide(units_);
    whole_items_ = large_items ? full_items - lesser(full_items, shape.ctas.value)
                               : shape.ctas.divide(full_items) * shape.ctas.value;
    const int tail_steps = (units_ - whole_items_ * item_units) * shape.steps.value;
    share_steps_ = shape.ctas.divide_up(tail_steps);
    if (share_steps_ < kLeastShareSteps) share_steps_ = kLeastShareSteps;
    if (large_items || share_steps_ + kSplitCostSteps >= shape.steps.value) {
      int units = shape.steps.divide_up(shape.ctas.divide_up(tail_steps));
      if (large_items) units = lesser(units, ceil_div(item_units, 4));
      share_steps_ = (units > 0 ? units : 1) * shape.steps.value;
    }
    items_ = whole_items_ + shares_before(tail_steps + share_steps_ - 1);
  }

  [[nodiscard]] CHORD_HOST_DEVICE int items() const { return items_; }

  [[nodiscard]] CHORD_HOST_DEVICE Cursor open(const WorkShape& shape, int item) const {
    const int steps = shape.steps.value;
    if (item < whole_items_) {
      const int unit = item * shape.units_per_item.value;
      return {unit, 0, lesser(shape.units_per_item.value, units_ - unit) * steps, 0};
    }
    const int share = item - whole_items_;
    const int tail_unit = shape.steps.divide(share * share_steps_);
    const int unit = whole_items_ * shape.units_per_item.value + tail_unit;
    const int step = share * share_steps_ - tail_unit * steps;
    return {unit, step, lesser(share_steps_, (units_ - unit) * steps - step), share};
  }

  /// Takes the next segment from a cursor that has steps left.
  CHORD_HOST_DEVICE Segment take(const WorkShape& shape, Cursor& cursor) const {
    const int steps = shape.steps.value;
    const int tile = shape.panels.divide(cursor.unit);
    Segment segment{tile, cursor.unit - tile * shape.panels.value, 1, cursor.step, steps, 1, 0, 0};
    if (cursor.step == 0 && cursor.steps_left >= steps) {
      segment.panels =
          lesser(shape.steps.divide(cursor.steps_left), shape.panels.value - segment.first_panel);
    } else {
      const int unit_start = (cursor.unit - whole_items_ * shape.units_per_item.value) * steps;
      segment.steps = lesser(cursor.steps_left, steps - cursor.step);
      segment.first_share = shares_before(unit_start);
      segment.pieces = shares_before(unit_start + steps - 1) - segment.first_share + 1;
      segment.piece = cursor.share - segment.first_share;
    }
    cursor.unit += segment.panels;
    cursor.step = 0;
    cursor.steps_left -= segment.panels * segment.steps;
    return segment;
  }

 private:
  CHORD_HOST_DEVICE static int lesser(int a, int b) { return a < b ? a : b; }
  [[nodiscard]] CHORD_HOST_DEVICE int shares_before(int tail_step) const {
    return static_cast<int>(static_cast<uint32_t>(tail_step) / static_cast<uint32_t>(share_steps_));
  }

  int units_;
  int whole_items_ = 0;
  int items_ = 0;
  int share_steps_ = 1;
};

}  // namespace chord
