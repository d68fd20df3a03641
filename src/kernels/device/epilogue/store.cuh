// Rounds sums and stores them. A thread holds four adjacent channels of two rows in each group.
#pragma once

#include <climits>
#include <cstddef>
#include <type_traits>

#include "device/math/main_loop.cuh"
#include "ptx/global.cuh"

namespace chord {

/// An Activation turns a thread's four sums of a row into its stored values: see plain.cuh.
template <class C, class Activation>
class OutputWriter {
 public:
  CHORD_DEVICE OutputWriter(const GemmParams& p, int panel, const int32_t* row_starts, Activation activation)
      : activation_(activation), starts_(reinterpret_cast<const uint2*>(row_starts) + ptx::lane() % 4) {
    constexpr int kChannelsPerColumn = Activation::kChannelsPerColumn,
                  kPanelColumns = C::kBlockN / kChannelsPerColumn;
    const uint32_t in_panel =
        static_cast<uint32_t>(consumer_thread()) / 4 * (packed::kThreadChannels / kChannelsPerColumn);
    const int column = panel * kPanelColumns + in_panel;
    first_ = ptx::chunk_address(p.out + in_panel, panel * (kPanelColumns / kChunkValues));
    // A padding row starts at -1. A thread whose channels are padding treats every row so.
    start_limit_ = column < p.columns ? INT_MAX : 0;
  }

  /// Each slab's four accumulators for row group `group`.
  CHORD_DEVICE void store(int group, float4 slab0, float4 slab1) const {
    const uint2 starts = starts_[group * kRowGroup / 2];
    if constexpr (C::kScalesRows) {
      const float2 scales = scales_of(group);
      slab0 = scaled(slab0, scales), slab1 = scaled(slab1, scales);
    }
    if constexpr (std::is_invocable_v<Activation, float2, float2, float>) {
      const float2 weights = scales_of(group);
      store_row(starts.x, {slab0.x, slab0.z}, {slab1.x, slab1.z}, weights.x);
      store_row(starts.y, {slab0.y, slab0.w}, {slab1.y, slab1.w}, weights.y);
    } else {
      store_row(starts.x, {slab0.x, slab0.z}, {slab1.x, slab1.z});
      store_row(starts.y, {slab0.y, slab0.w}, {slab1.y, slab1.w});
    }
  }

 private:
  CHORD_DEVICE float2 scales_of(int group) const {
    constexpr int kOffset =
        int{offsetof(typename C::Starts, scales)} - int{offsetof(typename C::Starts, output)};
    return reinterpret_cast<const float2*>(starts_)[kOffset / int{sizeof(float2)} + group * kRowGroup / 2];
  }

  CHORD_DEVICE static float4 scaled(float4 slab, float2 rows) {
    return {slab.x * rows.x, slab.y * rows.y, slab.z * rows.x, slab.w * rows.y};
  }

  template <class... Weight>
  CHORD_DEVICE void store_row(uint32_t start, float2 slab0, float2 slab1, Weight... weight) const {
    const auto values = activation_(slab0, slab1, weight...);
    ptx::store_if(start < start_limit_, ptx::chunk_address(first_, start), values);
  }

  Activation activation_;
  const uint2* starts_;
  uint16_t* first_;
  uint32_t start_limit_;
};

/// Calls `body(activation)` with this thread's activation for a panel of the job.
template <class C, class Body>
CHORD_DEVICE void with_activation(const GemmParams& p, const Job& job, int panel, Body body) {
  const int channel =
      panel * C::kBlockN + static_cast<uint32_t>(consumer_thread()) / 4 * packed::kThreadChannels;
  C::Epilogue::template with_activation<typename C::Format>(p, job.expert, channel, body);
}

template <int kCount>
CHORD_DEVICE float4 row_group(const float (&slab)[kCount], int group) {
  return {slab[4 * group], slab[4 * group + 1], slab[4 * group + 2], slab[4 * group + 3]};
}

template <class C, class Widths>
CHORD_DEVICE void store_outputs(const GemmParams& p, const Job& job, int rows, int panel,
                                const int32_t* row_starts, const Accumulators<Widths::kWidest>& sums) {
  with_activation<C>(p, job, panel, [&](auto activation) CHORD_INLINE {
    const OutputWriter<C, decltype(activation)> writer(p, panel, row_starts, activation);
    Widths::for_each_group(
        rows, [&](int j) CHORD_INLINE { writer.store(j, row_group(sums[0], j), row_group(sums[1], j)); });
  });
}

}  // namespace chord
