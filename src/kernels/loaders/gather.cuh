// The two warps that gather scattered activation rows into the 128-byte swizzle, eight rows a pass.
#pragma once

#include "gemm/widths.cuh"
#include "loaders/turns.cuh"
#include "ptx/copy.cuh"
#include "ptx/global.cuh"

namespace chord {

constexpr int kChunkValues = 8;  // BF16 values in one 16-byte copy
constexpr int kRowChunks = packed::kStepK / kChunkValues;
constexpr int kRaggedPasses = 2;  // a loop is compiled for each multiple of this, and tests these last passes
static_assert(kGatherWarps * 32 == kRowGroup * kRowChunks);

struct GatherRings {
  Ring stage;
  Ring landed;
};

template <class C, int kPasses>
CHORD_DEVICE void gather_job(const Pipeline<C>& pipe, const Job& job, int rows, const int32_t* output_rows,
                             GatherRings& rings) {
  const GemmParams& p = pipe.params;
  const uint32_t row = threadIdx.x / kRowChunks % kRowGroup, chunk = threadIdx.x % kRowChunks;
  const uint32_t swizzled = C::kRowsOffset + row * kStageRowBytes + (chunk ^ row) * 16;

  // As many as fit stay in registers: a shared-memory read for each copy starves the consumers.
  constexpr int kHeld = kPasses < C::kProducerRegisters - 20 ? kPasses : C::kProducerRegisters - 20;
  const auto read_input_row = [&](int pass) CHORD_INLINE {
    return p.routing.top_k.divide(max(output_rows[pass * kRowGroup + row], 0));
  };
  uint32_t held[kHeld];
#pragma unroll
  for (int pass = 0; pass < kHeld; ++pass) held[pass] = read_input_row(pass);
  const auto input_row = [&](int pass) CHORD_INLINE { return pass < kHeld ? held[pass] : read_input_row(pass); };

  const JobSteps steps(job.segment);
  const int steps_inside_k = (p.k + packed::kStepK - 1 - chunk * kChunkValues) / packed::kStepK;
#pragma unroll 1
  for (int panel = 0; panel < steps.panels; ++panel) {
    const uint4* from = reinterpret_cast<const uint4*>(p.x) + (steps.first_step * kRowChunks + chunk);
    steps.for_each_turn(rings.stage, p.stages, [&](const Turn& turn) CHORD_INLINE {
      wait_until_empty(pipe, turn);
      if (panel < p.panels_loading_rows) {
        // Past K the copies write zeros, since zero weights would not cancel a stale NaN.
        const ptx::ChunkCopy first{pipe.stage(turn.first.index) + swizzled, true, turn.step >= steps_inside_k};
        const ptx::ChunkCopy second{pipe.stage(turn.last.index) + swizzled, turn.two, turn.step + 1 >= steps_inside_k};
#pragma unroll
        for (int pass = 0; pass < kPasses; ++pass) {
          const bool real = pass + kRaggedPasses < kPasses || static_cast<int>(pass * kRowGroup + row) < rows;
          const uint8_t* source = ptx::row_address(from, input_row(pass), 2 * p.k);
          first.issue(pass * kSwizzleBytes, source, real);
          second.issue(pass * kSwizzleBytes, source + kStageRowBytes, real);
        }
        from += 2 * kRowChunks;
      }
      pipe.rows_landed(rings.landed.index).arrive_after_copies();
      rings.landed.advance(kMaxStages);
    });
  }
}

template <class C>
CHORD_DEVICE void gather_rows(const Pipeline<C>& pipe) {
  GatherRings rings;
  pipe.for_each_job([&](const Job& job, int rows, const int32_t* output_rows) CHORD_INLINE {
    at_width<kRaggedPasses * kRowGroup, C::kMaxBlockM>(rows, [&](auto width) CHORD_INLINE {
      gather_job<C, decltype(width)::kValue / kRowGroup>(pipe, job, rows, output_rows, rings);
    });
  });
}

}  // namespace chord
