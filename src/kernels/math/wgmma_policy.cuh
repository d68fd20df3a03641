// Asynchronous warpgroup MMAs that read the activations straight from shared memory.
#pragma once

#include "math/fragments.cuh"
#include "ptx/wgmma.cuh"

namespace chord {

struct WgmmaPolicy {
  /// WGMMA operands start at R24, and two batches are live at once. The widest tiles halve the batch.
  template <int kRows, int kRegisters>
  static constexpr int kBatchSlices = 24 + kRows + 32 < kRegisters ? 2 : 1;

  template <int kRows, int kSlices>
  CHORD_DEVICE static void multiply(Accumulators<kRows>& sums, Batch<kSlices>& weights, uint32_t rows_address,
                                    int first_slice) {
    ptx::pin(weights);
    ptx::wgmma_fence();
#pragma unroll
    for (int i = 0; i < kSlices; ++i) {
      const uint64_t rows =
          ptx::swizzled_descriptor(rows_address / 16 + (first_slice + i) * (2 * kSliceK / 16));
#pragma unroll
      for (int slab = 0; slab < packed::kSlabs; ++slab) ptx::wgmma<kRows>(sums[slab], weights[i][slab], rows);
    }
    ptx::wgmma_commit();
  }

  template <int kInFlight>
  CHORD_DEVICE static void wait() {
    ptx::wgmma_wait<kInFlight>();
  }

  template <class Registers>
  CHORD_DEVICE static void pin(Registers& registers) {
    ptx::pin(registers);
  }
};

}  // namespace chord
