// The layout of the caller's workspace: counters that every launch returns to zero, then partial sums.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "gemm/params.hpp"
#include "gemm/variants.hpp"

namespace chord {

/// A small batch needs no tall tiles, which keeps its workspace small.
constexpr int effective_block_m(int block_m, int64_t output_rows) {
  return round_up(
      static_cast<int>(std::min<int64_t>(block_m, std::max<int64_t>(output_rows, kSmallBatchBlock))),
      kRowGroup);
}

/// Holds for every schedule, so a retuned table never outgrows a workspace.
struct WorkspaceLayout {
  static constexpr size_t kArrivalsOffset = 128;  // the queue's counter has a cache line to itself
  size_t partials_offset = 0;
  size_t bytes = 0;

  constexpr WorkspaceLayout(int sms, int64_t output_rows) {
    size_t arrivals = 0;
    size_t partials = 0;
    for (const Variant& variant : kVariants) {
      const size_t shares = static_cast<size_t>(sms) * variant.ctas_per_sm;
      arrivals = std::max(arrivals, shares * variant.consumer_warpgroups() * (kWarpgroupThreads / 32));
      partials = std::max(partials,
                          2 * shares * effective_block_m(variant.max_block_m, output_rows) * variant.block_n);
    }
    partials_offset = kArrivalsOffset + round_up(static_cast<int>(arrivals * sizeof(uint32_t)), 128);
    bytes = partials_offset + partials * sizeof(float);
  }
};

}  // namespace chord
