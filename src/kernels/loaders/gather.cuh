// The two warps that gather scattered activation rows into the 128-byte swizzle, eight rows a pass.
#pragma once

#include "gemm/pipeline.cuh"
#include "ptx/copy.cuh"

namespace chord {

/// Copies passes four at a time; only the last four need to test each row.
template <int kFirst, int kPasses>
CHORD_DEVICE void copy_rows(uint32_t to, const uint4* from, const uint32_t (&starts)[kPasses], int rows, int row,
                            bool zeros) {
  constexpr int kEnd = kFirst + 4 < kPasses ? kFirst + 4 : kPasses;
  if constexpr (kEnd < kPasses) {
    if (rows > kEnd * kRowGroup) {
#pragma unroll
      for (int i = kFirst; i < kEnd; ++i) ptx::copy_16(to + i * kSwizzleBytes, from, starts[i], true, zeros);
      return copy_rows<kEnd>(to, from, starts, rows, row, zeros);
    }
  }
  int rows_left = rows - row;
  asm volatile("" : "+r"(rows_left));  // or a predicate for each pass is kept through the whole job
#pragma unroll
  for (int i = kFirst; i < kEnd; ++i) {
    ptx::copy_16(to + i * kSwizzleBytes, from, starts[i], i * kRowGroup < rows_left, zeros);
  }
}

template <class C>
CHORD_DEVICE void gather_rows(const Pipeline<C>& pipe) {
  constexpr int kChunkValues = 8;  // BF16 values in one 16-byte copy
  constexpr int kRowChunks = packed::kStepK / kChunkValues;
  constexpr int kPasses = C::kMaxBlockM / kRowGroup;
  static_assert(kGatherWarps * 32 == kRowGroup * kRowChunks);
  const GemmParams& p = pipe.params;
  const int row = threadIdx.x / kRowChunks % kRowGroup, chunk = threadIdx.x % kRowChunks;
  const uint32_t swizzled = C::kRowsOffset + row * kStageRowBytes + (chunk ^ row) * 16;

  Ring ring;
  pipe.for_each_job([&](const Job& job, int rows, const int32_t* output_rows) CHORD_INLINE {
    // Row starts, in chunks. They stay in registers: a shared-memory read per copy starves the consumers.
    uint32_t starts[kPasses];
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const uint32_t input_row = p.routing.top_k.divide(max(output_rows[pass * kRowGroup + row], 0));
      starts[pass] = input_row * (p.k / kChunkValues);
    }

    const int job_steps = ptx::uniform(job.segment.panels * job.segment.steps);
    const int row_steps = pipe.steps_loading_rows(job_steps);
    int step = ptx::uniform(job.segment.first_step);
#pragma unroll 1
    for (int loaded = 0; loaded < job_steps; ++loaded) {
      pipe.stage_empty(ring.index).wait(ring.previous_parity());
      if (loaded < row_steps) {
        const int column = step * kRowChunks + chunk;
        const bool past_k = column >= p.k / kChunkValues;  // zero weights would not cancel a stale NaN
        const uint32_t to = pipe.stage(ring.index) + swizzled;
        const uint4* from = reinterpret_cast<const uint4*>(p.x) + (past_k ? 0 : column);
        asm volatile("" : "+l"(from));
        copy_rows<0>(to, from, starts, rows, row, past_k);
      }
      pipe.rows_landed(ring.index).arrive_after_copies();
      ring.advance(p.stages);
      if (++step == p.extent.steps) step = 0;
    }
  });
}

}  // namespace chord
