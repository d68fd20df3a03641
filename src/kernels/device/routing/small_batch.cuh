// Each CTA sorts a layer's small batch for itself, which is quicker than a launch that does it once.
#pragma once

#include "device/pipeline/params.hpp"
#include "ptx/warp.cuh"

namespace chord {

/// Two warps take half of the routes each. A route's slot is the number of routes that come before it, found
/// by comparing with all of them at once, one bit of the expert at a time. A __syncthreads() must follow.
CHORD_DEVICE void sort_small_batch(const GemmParams& p, int half, SortedRoute* sorted) {
  static_assert(kSmallBatchRows == 64);
  int experts[]{ptx::lane(), 32 + ptx::lane()};
  p.routing.choices.to_experts(experts, p.output_rows);
  const int low = experts[0] < 0 ? CHORD_MAX_EXPERTS : experts[0];
  const int high = experts[1] < 0 ? CHORD_MAX_EXPERTS : experts[1];
  const int own = half == 0 ? low : high, route = 32 * half + ptx::lane();

  uint64_t equal = ~uint64_t{0}, less = 0;
#pragma unroll 1
  for (int bit = CHORD_MAX_EXPERTS; bit > 0; bit /= 2) {
    const uint64_t set = __ballot_sync(ptx::kAllLanes, (low & bit) != 0) |
                         uint64_t{__ballot_sync(ptx::kAllLanes, (high & bit) != 0)} << 32;
    if ((own & bit) != 0) less |= equal & ~set;
    equal &= (own & bit) != 0 ? set : ~set;
  }
  const int rank = __popcll(equal & (uint64_t{1} << route) - 1);
  sorted[__popcll(less) + rank] = {static_cast<uint16_t>(own), static_cast<uint8_t>(rank),
                                   static_cast<uint8_t>(route)};
}

}  // namespace chord
