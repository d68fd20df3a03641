// The consumer warpgroups: each multiplies 128 channels of a job's panels and stores the result.
#pragma once

#include "device/epilogue/stream_k.cuh"
#include "device/math/main_loop.cuh"
#include "device/pipeline/widths.cuh"

namespace chord {

template <class C, class Math, class Band, class Widths>
CHORD_DEVICE void consume_job(const Pipeline<C>& pipe, const Job& job, int rows, const int32_t* row_starts,
                              Ring& ring) {
  const Segment& segment = job.segment;
  const int steps = ptx::uniform(segment.steps);
  int panel = ptx::uniform(segment.first_panel);
  MainLoop<C, Math, Band, Widths::kNarrowest, Widths::kWidest>(pipe, ring)
      .run(rows, panel, ptx::uniform(segment.panels), steps, [&](const auto& sums) CHORD_INLINE {
        if (steps == pipe.params.extent.steps) {
          store_outputs<C, Widths>(pipe.params, job, rows, panel++, row_starts, sums);
        } else {
          store_partial_sums<C, Widths>(pipe.params, segment, rows, sums);
        }
      });
}

/// A tile is as wide as the rows it has: each width has a main loop of its own. The narrowest also has its
/// own finish, which then lies in the code that a launch prefetches.
template <class C, class Math>
CHORD_DEVICE void consume(const Pipeline<C>& pipe) {
  Ring ring;
  pipe.for_each_job([&](const Job& job, int rows, const auto& starts) CHORD_INLINE {
    const auto consume_as = [&](auto widths) CHORD_INLINE {
      using Format = typename C::Format;
      if constexpr (kHasFullBand<Format>) {
        pipe.stage_full(ring.index).wait(ring.parity);
        if (ptx::uniform(Format::needs_full_band(pipe.weights(ring.index))) != 0)
          return consume_job<C, Math, typename Format::FullBand, decltype(widths)>(pipe, job, rows,
                                                                                   starts.output, ring);
      }
      consume_job<C, Math, typename Format::Band, decltype(widths)>(pipe, job, rows, starts.output, ring);
    };
    if (rows > kRowGroup) {
      if constexpr (C::Epilogue::kIsShared) {
        in_width_class<2 * kRowGroup, C::kTallestTile>(rows, consume_as);
      } else {
        at_width<kRowGroup, C::kMaxBlockM, 2>(rows, [&](auto width) CHORD_INLINE {
          consume_as(WidthClass<decltype(width)::kValue, decltype(width)::kValue>{});
        });
      }
      finish_split_unit<C, false>(pipe.params, job, starts.output);
    } else {
      consume_as(WidthClass<kRowGroup, kRowGroup>{});
      finish_split_unit<C, true>(pipe.params, job, starts.output);
    }
  });
}

}  // namespace chord
