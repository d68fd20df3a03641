// The layout of the caller's workspace: counters that every launch returns to zero, then partial sums.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "device/pipeline/params.hpp"
#include "device/pipeline/variants.hpp"

namespace chord {

/// A small batch needs no tall tiles, which keeps its workspace small.
constexpr int effective_block_m(int block_m, int64_t output_rows) {
  return round_up(
      static_cast<int>(std::min<int64_t>(block_m, std::max<int64_t>(output_rows, kSmallBatchBlock))),
      kRowGroup);
}

/// A share of stream-K leaves sums for two tiles at most.
constexpr size_t partials_bytes(int shares, int block_m, int block_n, int64_t output_rows) {
  return sizeof(float) * 2 * shares * effective_block_m(block_m, output_rows) * block_n;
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
      const int shares = sms * variant.ctas_per_sm;
      arrivals =
          std::max<size_t>(arrivals, shares * variant.consumer_warpgroups() * (kWarpgroupThreads / 32));
      partials =
          std::max(partials, partials_bytes(shares, variant.max_block_m, variant.block_n, output_rows));
    }
    partials_offset = kArrivalsOffset + round_up(static_cast<int>(arrivals * sizeof(uint32_t)), 128);
    bytes = partials_offset + partials;
  }
};

}  // namespace chord
