// A CTA's part of a projection of the active experts. Each multiplies all the tokens, since an MMA has eight
// rows anyway. So nothing is sorted or gathered.
#pragma once

#include "device/block/cta.cuh"
#include "device/epilogue/general.cuh"
#include "ptx/copy.cuh"
#include "ptx/global.cuh"
#include "ptx/mma.cuh"

namespace chord::block {

/// Asks L2 for this CTA's part of an expert. The whole warp calls it.
CHORD_DEVICE void warm_expert(const PackedMatrix& matrix, int expert) {
  const int first = matrix.warm_bytes * blockIdx.x;
  const int bytes = min(matrix.warm_bytes, static_cast<int>(matrix.slice.bytes) - first);
  if (bytes > 0 && ptx::elect_one())
    ptx::prefetch_bulk(matrix.weights + expert * matrix.slice.bytes + first, bytes, ptx::cache_policy(true));
}

/// In gate_up, a sum is a unit of one expert. In down it is a unit of them all, each times its route's
/// weight. Bricks lie in the order of the MMA's fragments, so a piece goes from memory straight into
/// registers.
template <class Format, Routed kWhich>
class RoutedPass {
 public:
  struct Place {
    int active;
    uint32_t unit;  // within the expert
  };

  /// Starts to read the first piece.
  CHORD_DEVICE RoutedPass(const Cta& cta, Team team, int active)
      : cta_(cta),
        matrix_(cta.params.routed[kWhich]),
        terms_of_sum_(kIsDown ? active : 1),
        split(cta, team, cta.params.routed_sums_offset,
              cta.share_of((kIsDown ? 1 : active) * matrix_.units.value),
              terms_of_sum_ * matrix_.extent.steps),
        left_(split.count()) {
    if (left_ <= 0) return;
    const int terms = matrix_.steps.divide(split.first());
    sum_ = kIsDown ? quotient(terms, terms_of_sum_) : terms;
    term_ = terms - sum_ * terms_of_sum_;
    begin_term(split.first() - terms * matrix_.extent.steps);
    load();
  }

  CHORD_DEVICE Place place_of(int sum) const {
    const int unit = cta_.unit(sum), active = kIsDown ? 0 : matrix_.units.divide(unit);
    return {active, static_cast<uint32_t>(unit - active * matrix_.units.value)};
  }

  CHORD_DEVICE void run() {
    float4 totals[2] = {};  // by token
    float sums[packed::kSlabs][4] = {};
#pragma unroll 1
    while (left_ > 0) {
      multiply(sums);
      brick_ += packed::kStripBricks * Format::kBrickBytes;
      row_ += row_step_;
      --left_;
      if (--steps_left_ == 0 || left_ == 0) {
        fold(sums, totals);
        if (!kIsDown || ++term_ == terms_of_sum_ || left_ == 0) {
          store(totals);
          term_ = 0, ++sum_;
        }
        if (left_ == 0) break;
        begin_term(0);
      }
      load();
    }
  }

 private:
  static constexpr bool kIsDown = kWhich == kDown;
  static constexpr int kBrickUnits = packed::kBrickChannels / kUnitChannels;

  /// A term is one expert's part of a sum.
  CHORD_DEVICE void begin_term(int step) {
    const Place place = place_of(sum_);
    const Routes& routes = cta_.routes();
    active_ = place.active + term_;
    const int expert = routes.experts[active_];
    const uint32_t brick = matrix_.extent.index(0, place.unit / kBrickUnits, step);
    brick_ = matrix_.weights + expert * matrix_.slice.bytes + uint64_t{brick} * Format::kBrickBytes;
    thread_ = place.unit % kBrickUnits * 32 + ptx::lane();
    steps_left_ = matrix_.extent.steps - step;
    terms_ = ChannelTerms::of<Format>(matrix_, expert,
                                      place.unit * kUnitChannels + ptx::lane() / 4 * packed::kThreadChannels);

    const int token = ptx::lane() % kRowGroup;
    const int row = kIsDown ? routes.route_of[active_][token] : min(token, cta_.tokens() - 1);
    const bool has_row = !kIsDown || row != Routes::kNone;
    row_step_ = !has_row ? 0 : 2 * packed::kStepK;
    row_ = (!has_row ? cta_.memory + offsetof(Routes, zeros) : cta_.address_of(matrix_.rows, row)) +
           step * row_step_ + ptx::lane() / kRowGroup * kChunkBytes;
  }

  CHORD_DEVICE void load() {
#pragma unroll
    for (int band = 0; band < packed::kStepBands; ++band)
      bands_[band].load(0, 0, thread_ % packed::kBrickThreads, band, ptx::StreamedWords{brick_});
  }

  CHORD_DEVICE void multiply(float (&sums)[packed::kSlabs][4]) const {
    constexpr int kSlices = 2;  // that one ldmatrix serves
    constexpr int kBandSlices = packed::kBandK * 2 / kSliceBytes;
#pragma unroll
    for (int first = 0; first < packed::kStepBands * kBandSlices; first += kSlices) {
      Batch<kSlices> weights;
      uint32_t rows[4];
      ptx::load_matrices(rows, row_ + first * kSliceBytes);
      bands_[first / kBandSlices].unpack(first % kBandSlices, weights);
#pragma unroll
      for (int i = 0; i < kSlices * packed::kSlabs; ++i) {
        const int slice = i / packed::kSlabs, slab = i % packed::kSlabs;
        ptx::mma<Format::kInfo.rows>(sums[slab], weights[slice][slab], rows[2 * slice], rows[2 * slice + 1]);
      }
    }
  }

  /// Takes a term's sums to their values. Of the warps that share them, the last adds the bias.
  CHORD_DEVICE void fold(float (&sums)[packed::kSlabs][4], float4 (&totals)[2]) {
    if (steps_left_ != 0) terms_.biases = {};
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float weight = kIsDown ? cta_.routes().weight_of[active_][ptx::lane() % 4 * 2 + i] : 1;
      const float4 v = terms_.values({sums[0][i], sums[0][2 + i]}, {sums[1][i], sums[1][2 + i]}),
                   t = totals[i];
      totals[i] = {fmaf(v.x, weight, t.x), fmaf(v.y, weight, t.y), fmaf(v.z, weight, t.z),
                   fmaf(v.w, weight, t.w)};
    }
    memset(sums, 0, sizeof(sums));
  }

  CHORD_DEVICE void store(float4 (&totals)[2]) const {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int token = ptx::lane() % 4 * 2 + i;
      if (token < cta_.tokens()) split.slot(sum_)[token * kUnitQuads + ptx::lane() / 4] = totals[i];
      totals[i] = {};
    }
  }

  const Cta& cta_;
  const PackedMatrix& matrix_;
  int terms_of_sum_;

 public:
  const Split<kUnitQuads> split;

 private:
  int left_;  // pieces

  // Where the piece that has been loaded lies.
  int sum_ = 0;
  int term_ = 0;
  int active_ = 0;
  int steps_left_ = 0;
  const uint8_t* brick_ = nullptr;
  uint32_t thread_ = 0;
  uint32_t row_ = 0;
  uint32_t row_step_ = 0;
  ChannelTerms terms_{};
  typename Format::Band bands_[packed::kStepBands] = {};
};

}  // namespace chord::block
