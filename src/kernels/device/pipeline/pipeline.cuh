// What the warps of a CTA share: its configuration, its shared memory and the two rings that connect them.
#pragma once

#include "base/architectures.hpp"
#include "device/pipeline/params.hpp"
#include "device/pipeline/shared_memory.hpp"
#include "ptx/barrier.cuh"

namespace chord {

constexpr int kProducerWarps = kWarpgroupThreads / 32;
constexpr int kGatherWarps = 2;

#ifdef __CUDA_ARCH__
constexpr bool kHasWgmma = architecture(__CUDA_ARCH__ / 10).has_wgmma;
#else
constexpr bool kHasWgmma = false;
#endif

/// This thread's index among the consumers.
CHORD_DEVICE int consumer_thread() {
#if __CUDA_ARCH__ >= 1200
  int index;  // hidden from the compiler, which would keep threadIdx.x in 64 bits and spill it
  asm("sub.u32 %0, %1, %2;" : "=r"(index) : "r"(threadIdx.x), "n"(kWarpgroupThreads));
  return index;
#else
  return threadIdx.x - kWarpgroupThreads;
#endif
}

/// All that a kernel is compiled for: a variant, and its policies for the weights and for the outputs.
template <int kIndex, class FormatPolicy, class EpiloguePolicy>
struct Config {
  using Format = FormatPolicy;
  using Epilogue = EpiloguePolicy;

  static constexpr RowType kRowType = Format::kInfo.rows;
  static constexpr bool kScalesRows = kRowType == RowType::kFp8;
  static constexpr bool kWeighsRows = weighs_in_gemm(kRowType);
  static constexpr int kRowChunkValues = kChunkBytes / value_bytes(kRowType);
  static constexpr int kLineValues = kLineBytes / value_bytes(kRowType);
  static constexpr int kStepLines = packed::kStepK / kLineValues;
  static constexpr int kBrickBytes = Format::kBrickBytes;
  static constexpr int kBlockN = kVariants[kIndex].block_n;
  static constexpr int kMaxBlockM = kVariants[kIndex].max_block_m;
  static constexpr int kTallestTile = tallest_tile(kVariants[kIndex], Epilogue::kHasTail, kHasWgmma);
  static constexpr int kCtasPerSm = kVariants[kIndex].ctas_per_sm;
  static constexpr int kThreads = kVariants[kIndex].threads();
  static constexpr int kBricks = kVariants[kIndex].consumer_warpgroups();
  static constexpr int kConsumerThreads = kBricks * kWarpgroupThreads;
  static constexpr int kConsumerWarps = kConsumerThreads / 32;
  static constexpr int kConsumerRegisters = kVariants[kIndex].consumer_registers;
  static constexpr int kProducerRegisters = kVariants[kIndex].producer_registers;
  static constexpr int kRingOffset = ring_offset(kMaxBlockM, kRowType);
  static constexpr int kWeightStageBytes = weight_stage_bytes(kBlockN, kBrickBytes);

  using Starts = RowStarts<kMaxBlockM, kScalesRows>;

  // ptxas does not check this, and setmaxnreg would wait for ever.
  static constexpr int kLaunchRegisters = 65536 / (kThreads * kCtasPerSm) / 8 * 8;
  static_assert(kProducerRegisters + kBricks * kConsumerRegisters <= (1 + kBricks) * kLaunchRegisters);
  static_assert(kJobSlots <= kConsumerWarps);
  static_assert(kMaxBlockM % kRowGroup == 0);
  static_assert(kRingOffset % kSwizzleBytes == 0 && kBrickBytes % 16 == 0);
};

/// A position in a ring of barriers.
struct Ring {
  uint32_t index = 0;
  uint32_t parity = 0;

  CHORD_DEVICE void advance(uint32_t depth) {
    if (++index == depth) {
      index = 0;
      parity ^= 1;
    }
  }
  /// For the side that fills the ring, whose first lap must not wait.
  CHORD_DEVICE uint32_t previous_parity() const { return parity ^ 1; }
};

template <class C>
struct Pipeline {
  const GemmParams& params;
  uint8_t* memory;

  CHORD_DEVICE ControlBlock& control() const { return *reinterpret_cast<ControlBlock*>(memory); }
  CHORD_DEVICE Barriers& barriers() const { return control().barriers; }
  CHORD_DEVICE ptx::Barrier stage_empty(uint32_t i) const { return ptx::Barrier(barriers().stage_empty[i]); }
  CHORD_DEVICE ptx::Barrier rows_landed(uint32_t i) const { return ptx::Barrier(barriers().rows_landed[i]); }
  CHORD_DEVICE ptx::Barrier stage_full(uint32_t i) const { return ptx::Barrier(barriers().stage_full[i]); }
  CHORD_DEVICE ptx::Barrier job_ready(uint32_t i) const { return ptx::Barrier(barriers().job_ready[i]); }
  CHORD_DEVICE ptx::Barrier job_done(uint32_t i) const { return ptx::Barrier(barriers().job_done[i]); }

  // From the weight loader to the scheduler. On an mbarrier, the scheduler would wake for every stage.
  CHORD_DEVICE static void ask_for_claim() { ptx::arrive_named<1, 64>(); }
  CHORD_DEVICE static void wait_to_claim() { ptx::wait_named<1, 64>(); }

  CHORD_DEVICE typename C::Starts& row_starts(uint32_t slot) const {
    return reinterpret_cast<typename C::Starts*>(memory + sizeof(ControlBlock))[slot];
  }
  CHORD_DEVICE uint32_t weights(uint32_t stage) const {
    return ptx::shared_address(memory) + C::kRingOffset + stage * C::kWeightStageBytes;
  }
  CHORD_DEVICE uint32_t rows(uint32_t stage) const {
    const Rings& r = params.rings;
    return ptx::shared_address(memory) + r.rows_offset + (stage & r.row_mask) * r.row_stage_bytes;
  }
  CHORD_DEVICE uint2* end_of_high_parts() const {
    return reinterpret_cast<uint2*>(memory + params.rings.experts_offset);
  }
  CHORD_DEVICE ExpertSpan* experts() const {
    return reinterpret_cast<ExpertSpan*>(memory + params.rings.experts_offset);
  }
  CHORD_DEVICE SortedRoute* sorted_routes() const {
    return reinterpret_cast<SortedRoute*>(memory + params.rings.experts_offset);
  }

  /// A warp takes some 50 cycles for each barrier, even across lanes, so the consumer warps share them out.
  /// A __syncthreads() must follow.
  CHORD_DEVICE void init_barriers(int consumer_warp) const {
    if (!ptx::elect_one()) return;
#pragma unroll
    for (int first = 0; first < kMaxStages; first += C::kConsumerWarps) {
      const int i = first + consumer_warp;
      if (i >= params.rings.stages) continue;
      rows_landed(i).init(kGatherWarps * 32);
      stage_empty(i).init(C::kConsumerWarps * ptx::kArrivalsPerWarp);
      stage_full(i).init(params.routing.gathers && !params.early_weights ? 1 : 2);
    }
    if (consumer_warp < kJobSlots) {
      const int loader_warps = 1 + (params.routing.gathers ? kGatherWarps : 1);
      job_ready(consumer_warp).init(ptx::kArrivalsPerWarp);
      job_done(consumer_warp).init((C::kConsumerWarps + loader_warps) * ptx::kArrivalsPerWarp);
    }
    ptx::fence_async_proxy();
  }

  /// Runs `body(job, rows, row_starts)` in this warp for each job that the scheduler posts.
  template <class Body>
  CHORD_DEVICE void for_each_job(Body body) const {
    for (Ring slot;; slot.advance(kJobSlots)) {
      job_ready(slot.index).wait(slot.parity);
      const Job& job = control().jobs[slot.index];
      const int rows = ptx::uniform(job.rows);
      if (rows == 0) return;
      body(job, rows, row_starts(slot.index));
      job_done(slot.index).arrive_as_warp();
    }
  }
};

}  // namespace chord
