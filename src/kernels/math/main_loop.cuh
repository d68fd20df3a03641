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
  const uint32_t brick = static_cast<uint32_t>(consumer_thread()) / kWarpgroupThreads * packed::kBrickBytes;
  const uint32_t thread = threadIdx.x % kWarpgroupThreads;
  const uint32_t codes = brick + thread * 16, scales = brick + packed::kBrickCodeBytes + thread / 4 * 16;

  BrickWords words;
  Batch<kSlices> batches[2];
  uint32_t stage = pipe.stage(ring.index);
  pipe.stage_full(ring.index).wait(ring.parity);
  words.load(stage + codes, stage + scales);
  words.unpack(0, batches[0]);

  // No WGMMA may be in flight across the back edge: ptxas would keep its A registers live through the
  // whole kernel, once per width, run out and serialise every WGMMA.
#pragma unroll 1
  do {
    Math::template multiply<kRows>(sums, batches[0], stage + C::kRowsOffset, 0);
#pragma unroll
    for (int i = 1; i < kStepSlices / kSlices; ++i) {
      if (i > 1) Math::template wait<1>();
      words.unpack(i * kSlices, batches[i % 2]);
      Math::template multiply<kRows>(sums, batches[i % 2], stage + C::kRowsOffset, i * kSlices);
    }

    const ptx::Barrier empty = pipe.stage_empty(ring.index);
    ring.advance(pipe.params.stages);
    if (--steps > 0) {
      stage = pipe.stage(ring.index);
      pipe.stage_full(ring.index).wait(ring.parity);
      words.load(stage + codes, stage + scales);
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
