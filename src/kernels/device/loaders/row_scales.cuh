// The scales of a job's FP8 rows, or the weights of its FP16 routes. They travel with its first step, and
// wait for the epilogue.
#pragma once

#include "device/pipeline/pipeline.cuh"
#include "ptx/copy.cuh"

namespace chord {

/// Starts this thread's share of the copies, as one of kThreads.
template <int kThreads, class Starts>
CHORD_DEVICE void copy_row_scales(const GemmParams& p, const Starts& starts, int rows) {
#pragma unroll 1
  for (int row = threadIdx.x % kThreads; row < rows; row += kThreads)
    ptx::copy_word(ptx::shared_address(&starts.scales[row]), p.row_scales + starts.scales[row]);
}

}  // namespace chord
