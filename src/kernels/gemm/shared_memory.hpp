// The layout of a CTA's shared memory: control block, ring of stages, expert table.
#pragma once

#include <cstdint>

#include "gemm/variants.hpp"
#include "scheduler/partition.hpp"

namespace chord {

constexpr int kMinStages = 3;  // a turn of two, and the stage that the consumers still hold
constexpr int kMaxStages = 16;
constexpr int kJobSlots = 3;  // the consumers' job, the loaders' job, and the one being prepared
constexpr int kStageRowBytes = 2 * packed::kStepK;
constexpr int kSwizzleBytes = kRowGroup * kStageRowBytes;  // activations must start at a multiple of this

/// What the scheduler tells the other warps to do next.
struct Job {
  int rows;  // 0 ends the kernel
  int expert;
  int first_row;     // where rows are adjacent
  bool only_tile;    // no other tile reads these weights
  bool claims_next;  // the scheduler claims its next item when this job is nearly loaded
  Segment segment;
};

struct Barriers {
  uint64_t stage_empty[kMaxStages];  // consumers have finished with the stage
  uint64_t rows_landed[kMaxStages];  // a turn's gathered rows are in place; a ring of its own
  uint64_t stage_full[kMaxStages];   // everything is
  uint64_t job_ready[kJobSlots];
  uint64_t job_done[kJobSlots];
};

struct alignas(16) ControlBlock {
  Barriers barriers;
  Job jobs[kJobSlots];
};

/// An expert's slots, and the number of tiles that they are split into.
struct ExpertSpan {
  int begin;
  int end;
  int tiles;
};

constexpr int kChunkValues = 8;  // BF16 values in 16 bytes

/// Where each row of a job's tile starts, in chunks. One for each job follows the control block.
template <int kRows>
struct RowStarts {
  int32_t input[kRows];
  int32_t output[kRows];  // -1 for padding
};

CHORD_HOST_DEVICE constexpr int ring_offset(int max_block_m) {
  return round_up(static_cast<int>(sizeof(ControlBlock) + sizeof(RowStarts<1>) * kJobSlots * max_block_m),
                  kSwizzleBytes);
}

/// A stage holds the weights, then the activations.
CHORD_HOST_DEVICE constexpr int stage_rows_offset(int block_n) {
  return round_up(block_n / packed::kBrickChannels * packed::kBrickBytes, kSwizzleBytes);
}

constexpr int stage_bytes(int block_m, int block_n) {
  return stage_rows_offset(block_n) + block_m * kStageRowBytes;
}

constexpr int shared_bytes(const Variant& variant, int block_m, int stages, int experts) {
  return ring_offset(variant.max_block_m) + stages * stage_bytes(block_m, variant.block_n) +
         experts * static_cast<int>(sizeof(ExpertSpan));
}

/// The same on SM90, SM100 and SM103: 228 KiB an SM, of which the system keeps 1 KiB a CTA.
constexpr int shared_bytes_limit(int ctas_per_sm) { return 228 * 1024 / ctas_per_sm - 1024; }

}  // namespace chord
