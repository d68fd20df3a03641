// Asynchronous warpgroup MMAs that read the activations straight from shared memory.
#pragma once

#include "device/math/fragments.cuh"
#include "ptx/wgmma.cuh"

namespace chord {

struct WgmmaPolicy {
  // A thread's registers. Its sums take one for each row.
  static constexpr int kFirstOperandRegister = 24;  // WGMMA operands start at R24
  static constexpr int kSliceRegisters = 4 * packed::kSlabs;
  static constexpr int kEpilogueRegisters = 88;  // with a batch and its words beside it

  /// Two batches are live at once. The widest tiles halve the batch.
  template <int kRows, int kRegisters>
  static constexpr int kBatchSlices =
      kFirstOperandRegister + kRows + 2 * 2 * kSliceRegisters < kRegisters ? 2 : 1;

  /// While the next batch is unpacked. ptxas starts a third batch early, and gives up if that does not fit.
  template <int kRows, int kRegisters>
  static constexpr int kBatchesInFlight =
      kFirstOperandRegister + kRows + 3 * kSliceRegisters < kRegisters ? 1 : 0;

  template <int kRows, int kRegisters>
  static constexpr bool kReadsAhead = kRegisters > kFewRegisters&& kRows + kEpilogueRegisters <= kRegisters;

  /// Descriptors count in units of 16 bytes.
  CHORD_DEVICE static uint64_t rows_handle(uint32_t address) {
    return ptx::swizzled_descriptor(address / 16);
  }

  /// The first WGMMAs overwrite the sums. Zeroing them would wait for the last panel's stores.
  template <class Sums>
  CHORD_DEVICE static void start(Sums&) {}

  template <RowType kType, int kRows, int kSlices>
  CHORD_DEVICE static void multiply(Accumulators<kRows>& sums, Batch<kSlices>& weights, uint64_t stage_rows,
                                    int line, int first_slice, bool adds) {
    ptx::pin(weights);
    ptx::wgmma_fence();
#pragma unroll
    for (int i = 0; i < kSlices; ++i) {
      const int offset = line * kRows * kLineBytes + (first_slice + i) * kSliceBytes;
      const uint64_t rows = stage_rows + offset / 16;
#pragma unroll
      for (int slab = 0; slab < packed::kSlabs; ++slab)
        ptx::wgmma<kType, kRows>(sums[slab], weights[i][slab], rows, adds || i > 0);
    }
    ptx::wgmma_commit();
  }

  /// The batch is all of one slab, and the rows have one line.
  template <RowType kType, int kRows, int kPairs>
  CHORD_DEVICE static void multiply_slab(float (&sums)[kRows / 2], Batch<kPairs>& weights,
                                         uint64_t stage_rows, int first_slice, bool adds) {
    ptx::pin(weights);
    ptx::wgmma_fence();
#pragma unroll
    for (int i = 0; i < 2 * kPairs; ++i)
      ptx::wgmma<kType, kRows>(sums, weights[i / 2][i % 2], stage_rows + (first_slice + i) * kSliceBytes / 16,
                               adds || i > 0);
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
