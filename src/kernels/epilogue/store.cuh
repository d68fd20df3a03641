// Rounds sums to BF16 and stores them. A thread holds four adjacent channels of two rows in each group.
#pragma once

#include "math/main_loop.cuh"
#include "ptx/global.cuh"

namespace chord {

template <class C>
class OutputWriter {
 public:
  CHORD_DEVICE OutputWriter(const GemmParams& p, int panel, const int32_t* output_rows)
      : rows_(reinterpret_cast<const int2*>(output_rows) + ptx::lane() % 4), row_bytes_(2 * p.n) {
    const int channel = panel * C::kBlockN + consumer_thread() / 4 * packed::kThreadChannels;
    first_ = reinterpret_cast<uint8_t*>(p.out + channel);
    asm volatile("" : "+l"(first_));  // or the channel is added again for every row
    // Padding rows are negative; a thread whose channels are padding treats every row so.
    row_limit_ = channel < p.n ? p.output_rows : 0;
  }

  /// Each slab's four accumulators for row group `group`.
  CHORD_DEVICE void store(int group, float4 slab0, float4 slab1) const {
    const int2 rows = rows_[group * kRowGroup / 2];
    store_row(rows.x, {round_and_unfold(slab0.x, slab0.z), round_and_unfold(slab1.x, slab1.z)});
    store_row(rows.y, {round_and_unfold(slab0.y, slab0.w), round_and_unfold(slab1.y, slab1.w)});
  }

 private:
  CHORD_DEVICE void store_row(uint32_t row, uint2 values) const {
    ptx::store_if(row < row_limit_, first_ + uint64_t{row} * row_bytes_, values);
  }

  const int2* rows_;
  uint8_t* first_;
  uint32_t row_bytes_;
  uint32_t row_limit_;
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
