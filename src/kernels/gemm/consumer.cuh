// The consumer warpgroups: each multiplies 128 channels of a job's panels and stores the result.
#pragma once

#include "epilogue/stream_k.cuh"
#include "math/main_loop.cuh"
#include "pipeline/widths.cuh"

namespace chord {

template <class C, class Math, int kRows>
CHORD_DEVICE void consume_job(const Pipeline<C>& pipe, const Job& job, const int32_t* row_starts,
                              Ring& ring) {
  const Segment& segment = job.segment;
  const int steps = ptx::uniform(segment.steps);
  int panel = ptx::uniform(segment.first_panel);
  MainLoop<C, Math, kRows>(pipe, ring)
      .run(panel, ptx::uniform(segment.panels), steps, [&](const Accumulators<kRows>& sums) CHORD_INLINE {
        if (steps == pipe.params.extent.steps) {
          store_outputs<C, kRows>(pipe.params, job, panel++, row_starts, sums);
        } else {
          store_partial_sums<C, kRows>(pipe.params, segment, sums);
        }
      });
}

/// A tile is as wide as the rows it has: each width has a main loop of its own. The narrowest also has its
/// own finish, which then lies in the code that a launch prefetches.
template <class C, class Math>
CHORD_DEVICE void consume(const Pipeline<C>& pipe) {
  Ring ring;
  pipe.for_each_job([&](const Job& job, int rows, const auto& starts) CHORD_INLINE {
    if (rows > kRowGroup) {
      at_width<kRowGroup, C::kMaxBlockM, 2>(rows, [&](auto width) CHORD_INLINE {
        consume_job<C, Math, decltype(width)::kValue>(pipe, job, starts.output, ring);
      });
      finish_split_unit<C, false>(pipe.params, job, starts.output);
    } else {
      consume_job<C, Math, kRowGroup>(pipe, job, starts.output, ring);
      finish_split_unit<C, true>(pipe.params, job, starts.output);
    }
  });
}

}  // namespace chord
