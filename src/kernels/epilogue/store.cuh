// Rounds sums to BF16 and stores them. A thread holds four adjacent channels of two rows in each group.
#pragma once

#include <climits>

#include "math/main_loop.cuh"
#include "ptx/global.cuh"

namespace chord {

template <class C>
class OutputWriter {
 public:
  CHORD_DEVICE OutputWriter(const GemmParams& p, int panel, const int32_t* row_starts)
      : starts_(reinterpret_cast<const uint2*>(row_starts) + ptx::lane() % 4) {
    const uint32_t in_panel = static_cast<uint32_t>(consumer_thread()) / 4 * packed::kThreadChannels;
    const int channel = panel * C::kBlockN + in_panel;
    first_ = ptx::chunk_address(p.out + in_panel, panel * (C::kBlockN / kChunkValues));
    // A padding row starts at -1. A thread whose channels are padding treats every row so.
    start_limit_ = channel < p.n ? INT_MAX : 0;
  }

  /// Each slab's four accumulators for row group `group`.
  CHORD_DEVICE void store(int group, float4 slab0, float4 slab1) const {
    const uint2 starts = starts_[group * kRowGroup / 2];
    store_row(starts.x, {round_and_unfold(slab0.x, slab0.z), round_and_unfold(slab1.x, slab1.z)});
    store_row(starts.y, {round_and_unfold(slab0.y, slab0.w), round_and_unfold(slab1.y, slab1.w)});
  }

 private:
  CHORD_DEVICE void store_row(uint32_t start, uint2 values) const {
    ptx::store_if(start < start_limit_, ptx::chunk_address(first_, start), values);
  }

  const uint2* starts_;
  uint16_t* first_;
  uint32_t start_limit_;
};

template <int kCount>
CHORD_DEVICE float4 row_group(const float (&slab)[kCount], int group) {
  return {slab[4 * group], slab[4 * group + 1], slab[4 * group + 2], slab[4 * group + 3]};
}

template <class C, int kRows>
CHORD_DEVICE void store_outputs(const OutputWriter<C>& writer, const Accumulators<kRows>& sums) {
#pragma unroll
  for (int j = 0; j < kRows / kRowGroup; ++j) writer.store(j, row_group(sums[0], j), row_group(sums[1], j));
}

}  // namespace chord
