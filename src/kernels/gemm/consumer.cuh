// The consumer warpgroups: each multiplies 128 channels of a job's panels and stores the result.
#pragma once

#include "epilogue/stream_k.cuh"
#include "math/main_loop.cuh"

namespace chord {

template <class C, class Math, int kRows>
CHORD_DEVICE void consume_job(const Pipeline<C>& pipe, const Job& job, const int32_t* output_rows, Ring& ring) {
  const Segment& segment = job.segment;
  const int steps = ptx::uniform(segment.steps), panels = ptx::uniform(segment.panels);
#pragma unroll 1
  for (int panel = 0; panel < panels; ++panel) {
    Accumulators<kRows> sums = {};
    multiply_panel<C, Math, kRows>(pipe, ring, steps, sums);
    if (steps == pipe.params.extent.steps) {
      store_outputs<C, kRows>(OutputWriter<C>(pipe.params, segment.first_panel + panel, output_rows), sums);
    } else {
      store_partial_sums<C, kRows>(pipe.params, segment, sums);
    }
  }
}

/// A tile is as wide as the rows it has: a binary search leads to the loop compiled for that width.
template <class C, class Math, int kLow, int kHigh>
CHORD_DEVICE void consume_at_width(int rows, const Pipeline<C>& pipe, const Job& job,
                                   const int32_t* output_rows, Ring& ring) {
  constexpr int kMiddle = (kLow + kHigh) / (2 * kRowGroup) * kRowGroup;
  if constexpr (kLow == kHigh) {
    consume_job<C, Math, kLow>(pipe, job, output_rows, ring);
  } else if (rows <= kMiddle) {
    consume_at_width<C, Math, kLow, kMiddle>(rows, pipe, job, output_rows, ring);
  } else {
    consume_at_width<C, Math, kMiddle + kRowGroup, kHigh>(rows, pipe, job, output_rows, ring);
  }
}

template <class C, class Math>
CHORD_DEVICE void consume(const Pipeline<C>& pipe) {
  Ring ring;
  pipe.for_each_job([&](const Job& job, int rows, const int32_t* output_rows) CHORD_INLINE {
    consume_at_width<C, Math, kRowGroup, C::kMaxBlockM>(rows, pipe, job, output_rows, ring);
    if (ptx::uniform(job.segment.pieces) > 1) finish_split_unit<C>(pipe.params, job, output_rows);
  });
}

}  // namespace chord
