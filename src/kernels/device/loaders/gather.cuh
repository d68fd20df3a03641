// The two warps that gather scattered activation rows into the 128-byte swizzle, eight rows a pass.
#pragma once

#include "device/loaders/job_steps.cuh"
#include "device/loaders/row_scales.cuh"
#include "device/pipeline/widths.cuh"
#include "ptx/copy.cuh"
#include "ptx/global.cuh"

namespace chord {

constexpr int kLineChunks = kLineBytes / kChunkBytes;
constexpr int kRaggedPasses = 2;  // a loop is compiled for each multiple of this, and tests these last passes
static_assert(kGatherWarps * 32 == kRowGroup * kLineChunks);

// What the loop needs beside the rows' starts.
#if __CUDA_ARCH__ >= 1000
constexpr int kGatherLoopRegisters = 30;
#else
constexpr int kGatherLoopRegisters = 28;
#endif

/// Copies each line of a step for passes kBegin and up. A burst's addresses are all formed before its first
/// copy: otherwise ptxas reuses one address register, and each copy waits for the one before to read it.
template <int kPasses, int kBegin = 0, int kLines, class StartOf>
CHORD_DEVICE void copy_passes(const ptx::ChunkCopy (&lines)[kLines], const uint4* from, int rows_left,
                              StartOf start_of) {
  constexpr int kBurst = kPasses - kBegin < 4 ? kPasses - kBegin : 4;
  const uint4* sources[kBurst];
#pragma unroll
  for (int i = 0; i < kBurst; ++i) sources[i] = ptx::chunk_address(from, start_of(kBegin + i));
#pragma unroll
  for (int line = 0; line < kLines; ++line) {
#pragma unroll
    for (int pass = kBegin; pass < kBegin + kBurst; ++pass) {
      const bool real = pass + kRaggedPasses < kPasses || pass * kRowGroup < rows_left;
      lines[line].issue(pass * kSwizzleBytes, sources[pass - kBegin] + line * kLineChunks, real);
    }
  }
  if constexpr (kBegin + kBurst < kPasses)
    copy_passes<kPasses, kBegin + kBurst>(lines, from, rows_left, start_of);
}

template <class C, int kPasses>
CHORD_DEVICE void gather_job(const Pipeline<C>& pipe, const Job& job, int rows, const int32_t* input_starts,
                             Ring& ring) {
  const GemmParams& p = pipe.params;
  const int row = threadIdx.x / kLineChunks % kRowGroup, chunk = threadIdx.x % kLineChunks;
  const uint32_t swizzled = row * kLineBytes + (chunk ^ row) * 16;

  // As many starts as fit stay in registers: a shared-memory read for each copy starves the consumers.
  // In the general kernels, ptxas keeps one more of the loop's values in an ordinary register.
  constexpr int kSpareRegisters =
      C::kProducerRegisters - kGatherLoopRegisters - (C::Epilogue::kHasTail ? 1 : 0);
  constexpr int kHeld = kPasses < kSpareRegisters ? kPasses : kSpareRegisters;
  int held[kHeld];
#pragma unroll
  for (int pass = 0; pass < kHeld; ++pass) held[pass] = input_starts[pass * kRowGroup + row];
  const auto start_of = [&](int pass) CHORD_INLINE {
    return pass < kHeld ? held[pass] : input_starts[pass * kRowGroup + row];
  };

  const JobSteps steps(job.segment);
  constexpr int kStepChunks = C::kStepLines * kLineChunks;
  const int lines_inside_k = ceil_div(p.k - chunk * C::kRowChunkValues, C::kLineValues);
  const uint32_t tile_bytes = round_up(rows, kRowGroup) * kLineBytes;
#pragma unroll 1
  for (int panel = 0; panel < steps.panels; ++panel) {
    const bool loads = panel < p.rings.panels_loading_rows;
    const uint4* from = static_cast<const uint4*>(p.x) + (steps.first_step * kStepChunks + chunk);
    steps.for_each_step(ring, p.rings.stages, [&](int step) CHORD_INLINE {
      // Past K the copies write zeros, since zero weights would not cancel a stale NaN.
      const uint32_t to = pipe.rows(ring.index) + swizzled;
      ptx::ChunkCopy lines[C::kStepLines];
#pragma unroll
      for (int i = 0; i < C::kStepLines; ++i)
        lines[i] = {to + i * tile_bytes, C::kStepLines * step + i >= lines_inside_k};
      wait_for_consumers(pipe, ring, loads ? p.rings.row_stages : p.rings.stages);
      if (loads) copy_passes<kPasses>(lines, from, rows - row, start_of);
      from += kStepChunks;
      pipe.rows_landed(ring.index).arrive_after_copies();
    });
  }
}

template <class C>
CHORD_DEVICE void gather_rows(const Pipeline<C>& pipe) {
  Ring ring;
  pipe.for_each_job([&](const Job& job, int rows, const auto& starts) CHORD_INLINE {
    if constexpr (C::kScalesRows) copy_row_scales<kGatherWarps * 32>(pipe.params, starts, rows);
    at_width<kRaggedPasses * kRowGroup, C::kTallestTile>(rows, [&](auto width) CHORD_INLINE {
      gather_job<C, decltype(width)::kValue / kRowGroup>(pipe, job, rows, starts.input, ring);
    });
  });
}

}  // namespace chord
