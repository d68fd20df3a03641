// The warp that loads activations with TMA, where a tile's rows are adjacent.
#pragma once

#include "loaders/turns.cuh"
#include "ptx/copy.cuh"

namespace chord {

/// Rows past the tile's end are multiplied but never stored; those past the tensor's read as zeros.
template <class C>
CHORD_DEVICE void copy_boxes(const Pipeline<C>& pipe, const Turn& turn, int first_row, int rows) {
  const GemmParams& p = pipe.params;
  const auto copy = [&](const CUtensorMap& boxes, int row) CHORD_INLINE {
    const uint32_t offset = C::kRowsOffset + row * kStageRowBytes;
    const int column = turn.step * packed::kStepK;
    ptx::tensor_copy(pipe.stage(turn.first.index) + offset, &boxes, column, first_row + row,
                     pipe.stage_full(turn.first.index));
    if (!turn.two) return;
    ptx::tensor_copy(pipe.stage(turn.last.index) + offset, &boxes, column + packed::kStepK, first_row + row,
                     pipe.stage_full(turn.last.index));
  };
  int row = 0;
#pragma unroll 1
  for (; row + kTallBoxRows <= rows; row += kTallBoxRows) copy(p.tall_boxes, row);
#pragma unroll 1
  for (; row < rows; row += kShortBoxRows) copy(p.short_boxes, row);
}

template <class C>
CHORD_DEVICE void load_adjacent_rows(const Pipeline<C>& pipe) {
  const GemmParams& p = pipe.params;
  Ring ring;
  pipe.for_each_job([&](const Job& job, int tile_rows, const auto&) CHORD_INLINE {
    const JobSteps steps(job.segment);
    const int first_row = ptx::uniform(job.first_row);
#pragma unroll 1
    for (int panel = 0; panel < steps.panels; ++panel) {
      const int rows = panel < p.panels_loading_rows ? round_up(tile_rows, kRowGroup) : 0;
      steps.for_each_turn(ring, p.stages, [&](const Turn& turn) CHORD_INLINE {
        wait_until_empty(pipe, turn);
        ptx::fence_async_proxy();  // ldmatrix read the old rows
        if (ptx::elect_one()) {
          pipe.stage_full(turn.first.index).arrive_expecting(rows * kStageRowBytes);
          if (turn.two) pipe.stage_full(turn.last.index).arrive_expecting(rows * kStageRowBytes);
          copy_boxes(pipe, turn, first_row, rows);
        }
      });
    }
  });
}

}  // namespace chord
