// A CTA's part of a GEMM with 16-bit weights: the router's, or one of the shared expert's.
#pragma once

#include "device/block/cta.cuh"
#include "ptx/copy.cuh"
#include "ptx/global.cuh"
#include "ptx/mma.cuh"

namespace chord::block {

constexpr int kTileRows = kTileQuads * packed::kThreadChannels;

/// Where the rows of a CTA's tiles lie.
class Tiles {
 public:
  CHORD_DEVICE Tiles(const Cta& cta, const DenseMatrix& matrix) : cta_(cta), matrix_(matrix) {}

  CHORD_DEVICE int count() const { return cta_.share_of(matrix_.units) << matrix_.tile_shift; }

  CHORD_DEVICE Split<kTileQuads> split(Team team) const {
    return {cta_, team, cta_.params.dense_sums_offset, count(), matrix_.steps.value};
  }

  CHORD_DEVICE int channel_of(int tile, int quad) const {
    const int own = tile >> matrix_.tile_shift,
              number = tile + ((cta_.unit(own) - own) << matrix_.tile_shift);
    return (number * matrix_.tile_quads + quad) * packed::kThreadChannels;
  }

  CHORD_DEVICE bool is_real(int tile, int quad) const {
    return quad < matrix_.tile_quads && channel_of(tile, quad) < matrix_.channels;
  }

  /// A row that is not real repeats one that is.
  CHORD_DEVICE const uint16_t* row(int tile, uint32_t row) const {
    const int last = matrix_.channels - 1;
    const uint32_t channel = min(channel_of(tile, row / 4 & (matrix_.tile_quads - 1)) + row % 4, last);
    const uint32_t of_gated = channel / 4 * 2 + channel % 2 + channel / 2 % 2 * matrix_.first_up;
    const uint16_t* own = matrix_.weights + uint64_t{matrix_.first_up != 0 ? of_gated : channel} *
                                                static_cast<uint32_t>(matrix_.k);
    return channel == last && matrix_.last_row != nullptr ? matrix_.last_row : own;
  }

  /// Asks L2 for the CTA's first rows.
  CHORD_DEVICE void warm(Team team) const {
    const uint32_t shift = matrix_.tile_quads + 1, rows = min(matrix_.warm_rows, count() << shift);
#pragma unroll 1
    for (uint32_t i = team.warp; i < rows; i += team.warps) {
      const uint16_t* start = row(i >> shift, i);
      if (ptx::elect_one()) ptx::prefetch_bulk(start, 2 * matrix_.k, ptx::cache_policy(true));
    }
  }

 private:
  const Cta& cta_;
  const DenseMatrix& matrix_;
};

/// A sum is one tile. A lane reads eight adjacent values of a weight's row and the same eight of a token's,
/// since the order within K does not matter.
template <RowType kType>
class DensePass {
 public:
  /// Starts to read the first piece.
  CHORD_DEVICE DensePass(const Cta& cta, Team team, const DenseMatrix& matrix)
      : tiles(cta, matrix),
        split(tiles.split(team)),
        cta_(cta),
        matrix_(matrix),
        left_(split.count()),
        tile_(matrix.steps.divide(split.first())),
        step_(split.first() - tile_ * matrix.steps.value) {
    if (left_ > 0) load();
  }

  CHORD_DEVICE void run() {
    const uint32_t token = cta_.address_of(matrix_.rows, min(ptx::lane() / 4, cta_.tokens() - 1)) +
                           ptx::lane() % 4 * kChunkBytes;
    float sums[2][4] = {};
#pragma unroll 1
    while (left_ > 0) {
      // A word of the weights is two values of K in the MMA's upper half, and the next word in its lower.
#pragma unroll
      for (int i = 0; i < kLoads; ++i) {
        const uint4 x = ptx::load_shared(token + 2 * (step_ * kDenseStepK + i * kLoadK)), w = words_[i];
        ptx::mma<kType>(sums[0], {w.x, w.y, w.z, w.w}, x.x, x.z);
        ptx::mma<kType>(sums[1], {w.x, w.y, w.z, w.w}, x.y, x.w);
      }
      --left_;
      if (++step_ == matrix_.steps.value || left_ == 0) {
        float* slot = reinterpret_cast<float*>(split.slot(tile_++)) + ptx::lane() / 4;
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          const int row = ptx::lane() % 4 * 2 + i;
          if (row < cta_.tokens()) slot[row * kTileRows] = sums[0][i] + sums[1][2 + i];
        }
        memset(sums, 0, sizeof(sums));
        step_ = 0;
      }
      if (left_ > 0) load();
    }
  }

  const Tiles tiles;
  const Split<kTileQuads> split;

 private:
  static constexpr int kLoadK = 4 * kChunkValues;
  static constexpr int kLoads = kDenseStepK / kLoadK;

  /// Past K, earlier weights stay, and meet zeros.
  CHORD_DEVICE void load() {
    const uint32_t k = step_ * kDenseStepK + ptx::lane() % 4 * kChunkValues;
    const uint16_t* from = tiles.row(tile_, ptx::lane() / 4) + k;
    const int left = matrix_.k - k;
#pragma unroll
    for (int i = 0; i < kLoads; ++i) ptx::stream_if(i * kLoadK < left, words_[i], from + i * kLoadK);
  }

  const Cta& cta_;
  const DenseMatrix& matrix_;
  int left_;
  int tile_;
  int step_;
  uint4 words_[kLoads] = {};
};

}  // namespace chord::block
