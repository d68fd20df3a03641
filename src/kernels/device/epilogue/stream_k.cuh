// The epilogue of a unit that stream-K split. Each piece leaves FP32 sums in the workspace; whichever
// arrives last adds them in the order of K and rounds once. Nobody waits, since the other CTAs may not be
// resident. Each warp does this for its own channels, so it needs no barrier within the CTA either.
#pragma once

#include "device/epilogue/store.cuh"

namespace chord {

/// This thread's first value in a piece's slot, which is [row group][slab][thread] float4.
template <class C>
CHORD_DEVICE float4* partial_sums(const GemmParams& p, int first_share, int piece) {
  const int slot_values = p.block_m.value * (C::kBlockN / 4);
  return reinterpret_cast<float4*>(p.partials) + partial_slot(first_share, piece) * slot_values +
         consumer_thread();
}

template <class C, class Widths>
CHORD_DEVICE void store_partial_sums(const GemmParams& p, const Segment& segment, int rows,
                                     const Accumulators<Widths::kWidest>& sums) {
  float4* to = partial_sums<C>(p, segment.first_share, segment.piece);
  Widths::for_each_group(rows, [&](int j) CHORD_INLINE {
#pragma unroll
    for (int slab = 0; slab < packed::kSlabs; ++slab) {
      __stcg(to + (j * packed::kSlabs + slab) * C::kConsumerThreads, row_group(sums[slab], j));
    }
  });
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

/// Adds `kPieces` pieces from `first` on to the sums of the row groups from `group` on, with all reads in
/// flight at once.
template <class C, int kPieces, int kGroups>
CHORD_DEVICE void add_pieces(const GemmParams& p, const Job& job, int first, int group,
                             float4 (&sums)[kGroups][packed::kSlabs]) {
  float4 terms[kPieces][kGroups][packed::kSlabs] = {};
#pragma unroll
  for (int i = 0; i < kPieces; ++i) {
#pragma unroll
    for (int j = 0; j < kGroups; ++j) {
      const float4* from = partial_sums<C>(p, job.segment.first_share, first + i) +
                           (group + j) * packed::kSlabs * C::kConsumerThreads;
      if (first + i < job.segment.pieces && (j == 0 || (group + j) * kRowGroup < job.rows))
        terms[i][j][0] = __ldcg(from), terms[i][j][1] = __ldcg(from + C::kConsumerThreads);
    }
  }
#pragma unroll
  for (int i = 0; i < kPieces; ++i) {
#pragma unroll
    for (int j = 0; j < kGroups; ++j) sums[j][0] += terms[i][j][0], sums[j][1] += terms[i][j][1];
  }
}

#if __CUDA_ARCH__ >= 1000
constexpr int kTermsThatSpill = 2;
#else
constexpr int kTermsThatSpill = 0;
#endif

/// Each round of reads waits for L2, so one takes as many row groups and pieces as the registers hold.
template <class C, bool kOneGroup>
CHORD_DEVICE void finish_split_unit(const GemmParams& p, const Job& job, const int32_t* row_starts) {
  constexpr bool kRoomy = C::kConsumerRegisters > kFewRegisters;
  constexpr int kGroups = kOneGroup ? 1 : kRoomy ? 4 : 2;
  constexpr int kTerms = kOneGroup ? 8 : kRoomy ? 16 : 6;  // of 8 registers each
  constexpr int kPieces = (kTerms - (kRoomy ? 0 : kTermsThatSpill)) / kGroups;
  if (ptx::uniform(job.segment.pieces) == 1 || !arrives_last<C>(p, job.segment)) return;
  const int panel = job.segment.first_panel, rows = kOneGroup ? kRowGroup : job.rows;
#pragma unroll 1
  for (int group = 0; group * kRowGroup < rows; group += kGroups) {
    float4 sums[kGroups][packed::kSlabs] = {};
#pragma unroll 1
    for (int first = 0; first < job.segment.pieces; first += kPieces)
      add_pieces<C, kPieces>(p, job, first, group, sums);
    with_activation<C>(p, job, panel, [&](auto activation) CHORD_INLINE {
      const OutputWriter<C, decltype(activation)> writer(p, panel, row_starts, activation);
#pragma unroll
      for (int j = 0; j < kGroups; ++j) {
        if (j == 0 || (group + j) * kRowGroup < rows) writer.store(group + j, sums[j][0], sums[j][1]);
      }
    });
  }
}

}  // namespace chord
