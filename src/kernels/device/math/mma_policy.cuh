// Synchronous warp MMAs, which every supported architecture has.
#pragma once

#include "device/math/fragments.cuh"
#include "ptx/mma.cuh"
#include "ptx/warp.cuh"

namespace chord {

struct MmaPolicy {
  /// One ldmatrix serves two slices.
  template <int kRows, int kRegisters>
  static constexpr int kBatchSlices = 2;

  template <int kRows, int kRegisters>
  static constexpr int kBatchesInFlight = 0;

  template <int kRows, int kRegisters>
  static constexpr bool kReadsAhead = false;

  CHORD_DEVICE static uint32_t rows_handle(uint32_t address) { return address; }

  template <class Sums>
  CHORD_DEVICE static void start(Sums& sums) {
    memset(sums, 0, sizeof(sums));
  }

  template <RowType kType, int kRows, int kSlices>
  CHORD_DEVICE static void multiply(Accumulators<kRows>& sums, Batch<kSlices>& weights, uint32_t stage_rows,
                                    int line, int first_slice, bool /*adds*/) {
    const int row = ptx::lane() % kRowGroup, chunk = 2 * first_slice + ptx::lane() / kRowGroup;
    const uint32_t address = stage_rows + row * kLineBytes + (chunk ^ row) * 16;
#pragma unroll
    for (int j = 0; j < kRows / kRowGroup; ++j) {
      uint32_t rows[4];
      ptx::load_matrices(rows, address + (line * kRows / kRowGroup + j) * kSwizzleBytes);
#pragma unroll
      for (int i = 0; i < kSlices; ++i) {
#pragma unroll
        for (int slab = 0; slab < packed::kSlabs; ++slab) {
          ptx::mma<kType>(&sums[slab][4 * j], weights[i][slab], rows[2 * i], rows[2 * i + 1]);
        }
      }
    }
  }

  template <int kInFlight>
  CHORD_DEVICE static void wait() {}

  template <class Registers>
  CHORD_DEVICE static void pin(Registers&) {}
};

}  // namespace chord
