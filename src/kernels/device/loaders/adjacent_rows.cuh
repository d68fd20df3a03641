// The warp that loads activations with TMA, where a tile's rows are adjacent.
#pragma once

#include "device/loaders/job_steps.cuh"
#include "device/loaders/row_scales.cuh"
#include "ptx/copy.cuh"
#include "ptx/grid.cuh"

namespace chord {

/// Rows past the tile's end are multiplied but never stored; those past the tensor's read as zeros.
template <class C>
CHORD_DEVICE void copy_boxes(const Pipeline<C>& pipe, uint32_t stage, int step, int first_row, int rows) {
  const GemmParams& p = pipe.params;
  const auto copy = [&](const CUtensorMap& boxes, int row) CHORD_INLINE {
#pragma unroll
    for (int line = 0; line < C::kStepLines; ++line) {
      ptx::tensor_copy(pipe.rows(stage) + (line * rows + row) * kLineBytes, &boxes,
                       step * packed::kStepK + line * C::kLineValues, first_row + row,
                       pipe.stage_full(stage));
    }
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
  if (p.link == Link::kAfterRows) ptx::wait_for_earlier_grid();
  Ring ring;
  pipe.for_each_job([&](const Job& job, int tile_rows, const auto& starts) CHORD_INLINE {
    const JobSteps steps(job.segment);
    const int first_row = ptx::uniform(job.first_row);
#pragma unroll 1
    for (int panel = 0; panel < steps.panels; ++panel) {
      const bool loads = panel < p.rings.panels_loading_rows;
      const int rows = loads ? round_up(tile_rows, kRowGroup) : 0;
      steps.for_each_step(ring, p.rings.stages, [&](int step) CHORD_INLINE {
        wait_for_consumers(pipe, ring, loads ? p.rings.row_stages : p.rings.stages);
        if constexpr (C::kScalesRows || C::kWeighsRows) {
          if ((C::kScalesRows || p.row_scales != nullptr) && panel == 0 && step == steps.first_step) {
            copy_row_scales<32>(p, starts, tile_rows);
            pipe.stage_full(ring.index).expect_copies();
            __syncwarp();  // before the arrival that may end the phase
          }
        }
        ptx::fence_async_proxy();  // ldmatrix read the old rows
        if (ptx::elect_one()) {
          pipe.stage_full(ring.index).arrive_expecting(C::kStepLines * rows * kLineBytes);
          copy_boxes(pipe, ring.index, step, first_row, rows);
        }
      });
    }
  });
}

}  // namespace chord
