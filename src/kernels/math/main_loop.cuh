// A consumer warpgroup's loop over K: one batch is dequantised while the one before is multiplied.
#pragma once

#include "gemm/pipeline.cuh"
#include "math/fragments.cuh"

namespace chord {

/// This thread's index among the consumers.
CHORD_DEVICE int consumer_thread() { return threadIdx.x - kWarpgroupThreads; }

template <class C, class Math, int kRows>
CHORD_DEVICE void multiply_panel(const Pipeline<C>& pipe, Ring& ring, int steps, Accumulators<kRows>& sums) {
  constexpr int kSlices = Math::template kBatchSlices<kRows, C::kConsumerRegisters>;
  constexpr int kInFlight = Math::template kBatchesInFlight<kRows, C::kConsumerRegisters>;
  const uint32_t brick = static_cast<uint32_t>(consumer_thread()) / kWarpgroupThreads * packed::kBrickBytes;
  const uint32_t thread = threadIdx.x % kWarpgroupThreads;
  const uint32_t codes = brick + thread * 16, scales = brick + packed::kBrickCodeBytes + thread / 4 * 16;

  constexpr int kBandBatches = kBandSlices / kSlices;
  BandWords words;
  Batch<kSlices> batches[2];
  uint32_t weights = 0;
  decltype(Math::rows_handle(0)) rows = 0;
  const auto open_stage = [&]() CHORD_INLINE {
    weights = pipe.weights(ring.index);
    rows = Math::rows_handle(pipe.rows(ring.index));
    pipe.stage_full(ring.index).wait(ring.parity);
    words.load(weights + codes, weights + scales, 0);
  };
  open_stage();
  words.unpack(0, batches[0]);
  Math::start(sums);
  bool adds = false;

  // No WGMMA may be in flight across the back edge: ptxas would keep its A registers live through the
  // whole kernel, once per width, run out and serialise every WGMMA.
#pragma unroll 1
  do {
    Math::template multiply<kRows>(sums, batches[0], rows, 0, 0, adds);
    adds = true;
#pragma unroll
    for (int i = 1; i < packed::kStepBands * kBandBatches; ++i) {
      const int band = i / kBandBatches, slice = i % kBandBatches * kSlices;
      if (slice == 0) words.load(weights + codes, weights + scales, band);
      if (i > kInFlight) Math::template wait<kInFlight>();
      words.unpack(slice, batches[i % 2]);
      Math::template multiply<kRows>(sums, batches[i % 2], rows, band, slice, true);
    }

    const ptx::Barrier empty = pipe.stage_empty(ring.index);
    ring.advance(pipe.params.rings.stages);
    if (--steps > 0) {
      open_stage();
      Math::template wait<1>();
      words.unpack(0, batches[0]);
      Math::pin(batches[0]);
    }
    Math::template wait<0>();
    empty.arrive_as_warp();
  } while (steps > 0);
  Math::pin(sums);
}

}  // namespace chord
