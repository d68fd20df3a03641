// The layout of a CTA's shared memory: control block, stages of weights, stages of rows, high parts of FP8
// sums, expert table.
#pragma once

#include <algorithm>
#include <cstdint>

#include "device/pipeline/partition.hpp"
#include "device/pipeline/promotion.hpp"
#include "device/pipeline/variants.hpp"

namespace chord {

constexpr int kMinStages = 2;
constexpr int kMaxStages = 8;
constexpr int kJobSlots = 3;     // the consumers' job, the loaders' job, and the one being prepared
constexpr int kLineBytes = 128;  // a *line* is this much of a row, which is the width of the swizzle
constexpr int kSwizzleBytes = kRowGroup * kLineBytes;  // activations must start at a multiple of this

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
  uint64_t rows_landed[kMaxStages];  // its gathered rows are in place
  uint64_t stage_full[kMaxStages];   // everything is
  uint64_t job_ready[kJobSlots];
  uint64_t job_done[kJobSlots];
};

struct alignas(16) ControlBlock {
  Barriers barriers;
  Job jobs[kJobSlots];
};

/// An expert's slots, and the tiles that they are split into.
struct ExpertSpan {
  int begin;
  int end;
  uint32_t tiles : 24;
  uint32_t groups : 8;  // row groups in the widest of them
};

// A batch of up to this many routes needs no table of spans, if its aligner's blocks are no larger than this.
constexpr int kSmallBatchRows = 64;
constexpr int kSmallBatchBlock = 32;

/// A slot of a small batch that the kernel sorts itself. These take the place of the spans.
struct alignas(4) SortedRoute {
  uint16_t expert;  // CHORD_MAX_EXPERTS if it is not local
  uint8_t rank;     // among its expert's
  uint8_t route;
};

constexpr int kChunkBytes = 16;
constexpr int kChunkValues = kChunkBytes / 2;  // of 16 bits

/// Where each row of a job's tile starts, in chunks. One for each job follows the control block.
template <int kRows, bool kScaled>
struct RowStarts {
  union {
    int32_t input[kRows];   // of gathered rows
    int32_t scales[kRows];  // of rows that are weighed: the route, which the loader replaces by its weight
  };
  int32_t output[kRows];  // -1 for padding
};

template <int kRows>
struct RowStarts<kRows, true> {
  int32_t input[kRows];
  int32_t output[kRows];
  int32_t scales[kRows];  // the row's number in x, which its loader replaces by its FP32 scale
};

CHORD_HOST_DEVICE constexpr int ring_offset(int max_block_m, RowType type) {
  const size_t row_bytes = type == RowType::kFp8 ? sizeof(RowStarts<1, true>) : sizeof(RowStarts<1, false>);
  return round_up(static_cast<int>(sizeof(ControlBlock) + row_bytes * kJobSlots * max_block_m),
                  kSwizzleBytes);
}

/// Padded, so that the stages of rows behind them start where the swizzle needs.
CHORD_HOST_DEVICE constexpr int weight_stage_bytes(int block_n, int brick_bytes) {
  return round_up(block_n / packed::kBrickChannels * brick_bytes, kSwizzleBytes);
}

/// A stage holds the first line of each row of its tile, then right behind them the second, if there is one.
constexpr int row_stage_bytes(int block_m, RowType type) {
  return block_m * packed::kStepK * value_bytes(type);
}

constexpr int stage_bytes(int block_m, int block_n, const FormatInfo& format) {
  return weight_stage_bytes(block_n, format.brick_bytes) + row_stage_bytes(block_m, format.rows);
}

/// What a CTA needs beside its stages.
constexpr int fixed_shared_bytes(const Variant& variant, int block_m, int steps, int experts,
                                 const FormatInfo& format) {
  return ring_offset(variant.max_block_m, format.rows) +
         promotion::shared_bytes(variant, block_m, steps, format) +
         static_cast<int>(std::max(experts * sizeof(ExpertSpan), kSmallBatchRows * sizeof(SortedRoute)));
}

}  // namespace chord
