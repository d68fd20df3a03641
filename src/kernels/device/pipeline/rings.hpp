// Where the stages of weights and of rows lie in shared memory.
#pragma once

#include <algorithm>

#include "device/pipeline/shared_memory.hpp"

namespace chord {

/// Where K fills the stages of rows a whole number of times, each meets the same activations again in the
/// next panel. They then stay, and spare memory goes to more stages of weights.
struct Rings {
  int stages;
  int row_stages;  // as many, or a power of two that divides them
  int row_mask;    // takes a stage to its stage of rows
  int row_stage_bytes;
  int panels_loading_rows;  // of each job
  int rows_offset;
  int experts_offset;
  int shared_bytes;

  /// A CTA may take up to `limit` bytes.
  static constexpr Rings of(const Variant& variant, const chord_schedule& s, int steps, int experts,
                            const FormatInfo& format, int limit) {
    const bool rows_stay = s.stages % steps == 0;
    const int needed = fixed_shared_bytes(variant, s.block_m, steps, experts, format) +
                       s.stages * stage_bytes(s.block_m, s.block_n, format);
    const int weight_bytes = weight_stage_bytes(s.block_n, format.brick_bytes);
    Rings r{};
    r.stages = r.row_stages = s.stages;
    r.row_mask = ~0;
    r.row_stage_bytes = chord::row_stage_bytes(s.block_m, format.rows);
    r.panels_loading_rows = rows_stay ? s.stages / steps : INT32_MAX;
    if (rows_stay && (s.stages & (s.stages - 1)) == 0) {
      const int spare = (limit - needed) / weight_bytes;
      r.stages = std::min(kMaxStages, s.stages + spare) / s.stages * s.stages;
      r.row_mask = s.stages - 1;
    }
    r.rows_offset = ring_offset(variant.max_block_m, format.rows) + r.stages * weight_bytes;
    r.experts_offset = r.rows_offset + r.row_stages * r.row_stage_bytes +
                       promotion::shared_bytes(variant, s.block_m, steps, format);
    r.shared_bytes = needed + (r.stages - r.row_stages) * weight_bytes;
    return r;
  }
};

}  // namespace chord
