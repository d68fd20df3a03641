// The epilogue of a unit that stream-K split. Each piece leaves FP32 sums in the workspace; whichever
// arrives last adds them in the order of K and rounds once. Nobody waits, since the other CTAs may not be
// resident. Each warp does this for its own channels, so it needs no barrier within the CTA either.
#pragma once

#include "epilogue/store.cuh"

namespace chord {

/// This thread's first value in a piece's slot, which is [row group][slab][thread] float4.
template <class C>
CHORD_DEVICE float4* partial_sums(const GemmParams& p, int first_share, int piece) {
  const int slot_values = p.block_m.value * (C::kBlockN / 4);
  return reinterpret_cast<float4*>(p.partials) + partial_slot(first_share, piece) * slot_values +
         consumer_thread();
}

template <class C, int kRows>
CHORD_DEVICE void store_partial_sums(const GemmParams& p, const Segment& segment,
                                     const Accumulators<kRows>& sums) {
  float4* to = partial_sums<C>(p, segment.first_share, segment.piece);
#pragma unroll
  for (int j = 0; j < kRows / kRowGroup; ++j) {
#pragma unroll
    for (int slab = 0; slab < packed::kSlabs; ++slab) {
      __stcg(to + (j * packed::kSlabs + slab) * C::kConsumerThreads, row_group(sums[slab], j));
    }
  }
}

template <class C>
CHORD_DEVICE bool arrives_last(const GemmParams& p, const Segment& segment) {
  const int warp = ptx::uniform(threadIdx.x) / 32 - kProducerWarps;  // not worth a register in the main loop
  uint32_t* counter = p.arrivals + segment.first_share * C::kConsumerWarps + warp;
  int earlier = 0;
  __syncwarp();
  if (ptx::lane() == 0) earlier = ptx::count_acquire_release(counter, segment.pieces - 1);
  __syncwarp();
  return ptx::uniform(earlier) == segment.pieces - 1;
}

CHORD_DEVICE void operator+=(float4& sum, const float4& term) {
  sum = {sum.x + term.x, sum.y + term.y, sum.z + term.z, sum.w + term.w};
}

template <class C>
CHORD_DEVICE void finish_split_unit(const GemmParams& p, const Job& job, const int32_t* row_starts) {
  constexpr int kInFlight = C::kConsumerRegisters > kFewRegisters ? 8 : 6;
  if (!arrives_last<C>(p, job.segment)) return;
  const int pieces = job.segment.pieces, first_share = job.segment.first_share,
            panel = job.segment.first_panel;
#pragma unroll 1
  for (int j = 0; j * kRowGroup < job.rows; ++j) {
    float4 sums[packed::kSlabs] = {};
#pragma unroll 1
    for (int first = 0; first < pieces; first += kInFlight) {
      float4 terms[kInFlight][packed::kSlabs] = {};
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const float4* from =
            partial_sums<C>(p, first_share, first + i) + j * packed::kSlabs * C::kConsumerThreads;
        if (first + i < pieces) terms[i][0] = __ldcg(from), terms[i][1] = __ldcg(from + C::kConsumerThreads);
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) sums[0] += terms[i][0], sums[1] += terms[i][1];
    }
    with_activation<C>(p, job, panel, [&](auto activation) CHORD_INLINE {
      OutputWriter<C, decltype(activation)>(p, panel, row_starts, activation).store(j, sums[0], sums[1]);
    });
  }
}

}  // namespace chord
