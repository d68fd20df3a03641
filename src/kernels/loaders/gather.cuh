// The two warps that gather scattered activation rows into the 128-byte swizzle, eight rows a pass.
#pragma once

#include "gemm/widths.cuh"
#include "loaders/turns.cuh"
#include "ptx/copy.cuh"
#include "ptx/global.cuh"

namespace chord {

constexpr int kRowChunks = packed::kStepK / kChunkValues;
constexpr int kRaggedPasses = 2;  // a loop is compiled for each multiple of this, and tests these last passes
static_assert(kGatherWarps * 32 == kRowGroup * kRowChunks);

struct GatherRings {
  Ring stage;
  Ring landed;
};

/// Copies both steps of a turn for passes kBegin and up. A burst's addresses are all formed before its first
/// copy: otherwise ptxas reuses one address register, and each copy waits for the one before to read it.
template <int kPasses, int kBegin = 0, class StartOf>
CHORD_DEVICE void copy_passes(const ptx::ChunkCopy (&steps)[2], const uint4* from, int rows_left,
                              StartOf start_of) {
  constexpr int kBurst = kPasses - kBegin < 4 ? kPasses - kBegin : 4;
  const uint4* sources[kBurst];
#pragma unroll
  for (int i = 0; i < kBurst; ++i) sources[i] = ptx::chunk_address(from, start_of(kBegin + i));
#pragma unroll
  for (int step = 0; step < 2; ++step) {
#pragma unroll
    for (int pass = kBegin; pass < kBegin + kBurst; ++pass) {
      const bool real = pass + kRaggedPasses < kPasses || pass * kRowGroup < rows_left;
      steps[step].issue(pass * kSwizzleBytes, sources[pass - kBegin] + step * kRowChunks, real);
    }
  }
  if constexpr (kBegin + kBurst < kPasses)
    copy_passes<kPasses, kBegin + kBurst>(steps, from, rows_left, start_of);
}

template <class C, int kPasses>
CHORD_DEVICE void gather_job(const Pipeline<C>& pipe, const Job& job, int rows, const int32_t* input_starts,
                             GatherRings& rings) {
  const GemmParams& p = pipe.params;
  const int row = threadIdx.x / kRowChunks % kRowGroup, chunk = threadIdx.x % kRowChunks;
  const uint32_t swizzled = C::kRowsOffset + row * kStageRowBytes + (chunk ^ row) * 16;

  // As many starts as fit stay in registers: a shared-memory read for each copy starves the consumers.
  constexpr int kSpareRegisters = (C::kProducerRegisters - 26) / 4 * 4;
  constexpr int kHeld = kPasses < kSpareRegisters ? kPasses : kSpareRegisters;
  int held[kHeld];
#pragma unroll
  for (int pass = 0; pass < kHeld; ++pass) held[pass] = input_starts[pass * kRowGroup + row];
  const auto start_of = [&](int pass) CHORD_INLINE {
    return pass < kHeld ? held[pass] : input_starts[pass * kRowGroup + row];
  };

  const JobSteps steps(job.segment);
  const int steps_inside_k = ceil_div(p.k - chunk * kChunkValues, packed::kStepK);
#pragma unroll 1
  for (int panel = 0; panel < steps.panels; ++panel) {
    const uint4* from = reinterpret_cast<const uint4*>(p.x) + (steps.first_step * kRowChunks + chunk);
    steps.for_each_turn(rings.stage, p.stages, [&](const Turn& turn) CHORD_INLINE {
      // Past K the copies write zeros, since zero weights would not cancel a stale NaN.
      const ptx::ChunkCopy copies[2]{
          {pipe.stage(turn.first.index) + swizzled, true, turn.step >= steps_inside_k},
          {pipe.stage(turn.last.index) + swizzled, turn.two, turn.step + 1 >= steps_inside_k}};
      wait_until_empty(pipe, turn);
      if (panel < p.panels_loading_rows) copy_passes<kPasses>(copies, from, rows - row, start_of);
      from += 2 * kRowChunks;
      pipe.rows_landed(rings.landed.index).arrive_after_copies();
      rings.landed.advance(kMaxStages);
    });
  }
}

template <class C>
CHORD_DEVICE void gather_rows(const Pipeline<C>& pipe) {
  GatherRings rings;
  pipe.for_each_job([&](const Job& job, int rows, const auto& starts) CHORD_INLINE {
    at_width<kRaggedPasses * kRowGroup, C::kMaxBlockM>(rows, [&](auto width) CHORD_INLINE {
      gather_job<C, decltype(width)::kValue / kRowGroup>(pipe, job, rows, starts.input, rings);
    });
  });
}

}  // namespace chord
