// The layout of a CTA's shared memory: control block, stages of weights, stages of rows, expert table.
#pragma once

#include <algorithm>
#include <cstdint>

#include "gemm/variants.hpp"
#include "scheduler/partition.hpp"

namespace chord {

constexpr int kMinStages = 2;
constexpr int kMaxStages = 8;
constexpr int kJobSlots = 3;  // the consumers' job, the loaders' job, and the one being prepared
constexpr int kBandRowBytes = 2 * packed::kBandK;
constexpr int kSwizzleBytes = kRowGroup * kBandRowBytes;  // activations must start at a multiple of this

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

CHORD_HOST_DEVICE constexpr int weight_stage_bytes(int block_n) {
  return block_n / packed::kBrickChannels * packed::kBrickBytes;
}

/// A stage holds its tile's first band, then right behind it the second.
constexpr int row_stage_bytes(int block_m) { return packed::kStepBands * block_m * kBandRowBytes; }

constexpr int stage_bytes(int block_m, int block_n) {
  return weight_stage_bytes(block_n) + row_stage_bytes(block_m);
}

/// The least that a schedule needs.
constexpr int shared_bytes(const Variant& variant, int block_m, int stages, int experts) {
  return ring_offset(variant.max_block_m) + stages * stage_bytes(block_m, variant.block_n) +
         experts * static_cast<int>(sizeof(ExpertSpan));
}

/// The same on SM90, SM100 and SM103: 228 KiB an SM, of which the system keeps 1 KiB a CTA.
constexpr int shared_bytes_limit(int ctas_per_sm) { return 228 * 1024 / ctas_per_sm - 1024; }

/// Where the stages lie. Where K fills the stages of rows a whole number of times, each meets the same
/// activations again in the next panel. They then stay, and spare memory goes to more stages of weights.
struct Rings {
  int stages;
  int row_stages;  // as many, or a power of two that divides them
  int row_mask;    // takes a stage to its stage of rows
  int row_stage_bytes;
  int panels_loading_rows;  // of each job
  int rows_offset;
  int experts_offset;
  int shared_bytes;

  static constexpr Rings of(const Variant& variant, const chord_schedule& s, int steps, int experts) {
    const bool rows_stay = s.stages % steps == 0;
    const int needed = chord::shared_bytes(variant, s.block_m, s.stages, experts);
    const int weight_bytes = weight_stage_bytes(s.block_n);
    Rings r{s.stages, s.stages, ~0, chord::row_stage_bytes(s.block_m), rows_stay ? s.stages / steps : INT32_MAX,
            0,        0,        0};
    if (rows_stay && (s.stages & (s.stages - 1)) == 0) {
      const int spare = (shared_bytes_limit(s.ctas_per_sm) - needed) / weight_bytes;
      r.stages = std::min(kMaxStages, s.stages + spare) / s.stages * s.stages;
      r.row_mask = s.stages - 1;
    }
    r.rows_offset = ring_offset(variant.max_block_m) + r.stages * weight_bytes;
    r.experts_offset = r.rows_offset + r.row_stages * r.row_stage_bytes;
    r.shared_bytes = needed + (r.stages - r.row_stages) * weight_bytes;
    return r;
  }
};

}  // namespace chord
