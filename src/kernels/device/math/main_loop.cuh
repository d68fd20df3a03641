// A consumer warpgroup's loop over a job: one batch is unpacked while the one before is multiplied.
#pragma once

#include "device/math/fragments.cuh"
#include "device/math/promotion.cuh"
#include "device/pipeline/pipeline.cuh"
#include "device/pipeline/widths.cuh"

namespace chord {

/// For tiles of kNarrowest to kRows rows. Each width has a loop over K of its own, and they share the rest.
template <class C, class Math, class Band, int kNarrowest, int kRows>
class MainLoop {
 public:
  CHORD_DEVICE MainLoop(const Pipeline<C>& pipe, Ring& ring) : pipe_(pipe), ring_(ring) {}

  /// Calls `finish(sums)` after each panel.
  template <class Finish>
  CHORD_DEVICE void run(int rows, int first_panel, int panels, int steps, Finish finish) {
    Accumulators<kRows> sums = {};  // left undefined, they would be live through the whole kernel
    const int last_panel = first_panel + panels - 1;
    if (kReadsAhead) begin_step();
#pragma unroll 1
    do {
      --panels;
      if constexpr (kNarrowest == kRows) {
        if (!kReadsAhead) begin_step();
        multiply_panel<kRows>(sums, last_panel - panels, steps, panels);
      } else {
        at_width<kRowGroup, kRows, kNarrowest / kRowGroup>(rows, [&](auto width) CHORD_INLINE {
          constexpr int kWidth = decltype(width)::kValue;
          Accumulators<kWidth> own;
          copy_sums(own, sums);
          if constexpr (kReadsAhead) {
            // ptxas would rebuild a descriptor that came from outside this branch for each WGMMA.
            rows_ = Math::rows_handle(pipe_.rows(ptx::uniform(ring_.index)));
            multiply_panel<kWidth>(own, last_panel - panels, steps, panels);
          } else {
            MainLoop<C, Math, Band, kWidth, kWidth>(pipe_, ring_)
                .multiply_one_panel(own, last_panel - panels, steps);
          }
          copy_sums(sums, own);
        });
      }
      finish(sums);
    } while (panels > 0);
  }

  /// For a class whose widths have batches of different sizes, and so share no state between panels.
  CHORD_DEVICE void multiply_one_panel(Accumulators<kRows>& sums, int panel, int steps) {
    begin_step();
    multiply_panel<kRows>(sums, panel, steps, 0);
  }

 private:
  static constexpr int kSlices = Math::template kBatchSlices<kRows, C::kConsumerRegisters>;
  static constexpr int kInFlight = Math::template kBatchesInFlight<kRows, C::kConsumerRegisters>;
  static constexpr int kBandSlices = packed::kBandK * value_bytes(C::kRowType) / kSliceBytes;
  static constexpr int kBandBatches = kBandSlices / kSlices;

  // Reads of shared memory queue behind stores. So where registers allow, a panel's first weights are read
  // before the last panel is stored.
  static constexpr bool kReadsAhead =
      Math::template kReadsAhead<kRows, C::kConsumerRegisters - C::Epilogue::kRegisters>;

  CHORD_DEVICE void load_band(int band) {
    const uint32_t brick = static_cast<uint32_t>(consumer_thread()) / kWarpgroupThreads * C::kBrickBytes;
    words_.load(weights_, brick, threadIdx.x % kWarpgroupThreads, band);
  }

  /// Waits for the ring's stage, and unpacks its first batch.
  template <bool kAfterStep = false>
  CHORD_DEVICE void begin_step() {
    weights_ = pipe_.weights(ring_.index);
    rows_ = Math::rows_handle(pipe_.rows(ring_.index));
    pipe_.stage_full(ring_.index).wait(ring_.parity);
    load_band(0);
    if (kAfterStep) Math::template wait<1>();
    words_.unpack(0, batches_[0]);
    Math::pin(batches_[0]);
  }

  template <int kWidth>
  CHORD_DEVICE void multiply_panel(Accumulators<kWidth>& sums, int panel, int steps, int panels_left) {
    Math::start(sums);
    PromotionFor<C, kWidth> promotion(pipe_, panel);
    bool adds = false;
    int steps_left = steps, pause = promotion.first_pause(steps);
#pragma unroll 1
    do {
      // No WGMMA may be in flight across the back edge: ptxas would keep its A registers live through the
      // whole kernel, once per width, run out and serialise every WGMMA.
#pragma unroll 1
      do {
        multiply_step<kWidth>(sums, adds);
        adds = true;
        const ptx::Barrier empty = pipe_.stage_empty(ring_.index);
        ring_.advance(pipe_.params.rings.stages);
        --steps_left;
        if (steps_left + (kReadsAhead ? panels_left : 0) > 0) begin_step<true>();
        Math::template wait<0>();
        empty.arrive_as_warp();
      } while (steps_left > pause);
      Math::pin(sums);
      if constexpr (promotion.kPauses) {
        promotion.restore(sums, steps - steps_left);
        if (steps_left == 0) break;
        pause = promotion.set_aside(sums, steps, steps_left);
        Math::pin(sums);
      }
    } while (promotion.kPauses);
  }

  template <int kWidth>
  CHORD_DEVICE void multiply_step(Accumulators<kWidth>& sums, bool adds) {
    multiply_batch<kWidth>(sums, 0, adds);
#pragma unroll
    for (int i = 1; i < packed::kStepBands * kBandBatches; ++i) {
      const int band = i / kBandBatches, slice = i % kBandBatches * kSlices;
      if (slice == 0) load_band(band);
      if (i > kInFlight) Math::template wait<kInFlight>();
      words_.unpack(slice, batches_[i % 2]);
      multiply_batch<kWidth>(sums, i, adds);
    }
  }

  /// Batch i of a step. Unless the step `adds`, the first MMA of each slab overwrites its sums.
  template <int kWidth>
  CHORD_DEVICE void multiply_batch(Accumulators<kWidth>& sums, int i, bool adds) {
    if constexpr (kIsSlab<Band>) {
      Math::template multiply_slab<C::kRowType, kWidth>(sums[i / kBandBatches], batches_[i % 2], rows_,
                                                        i % kBandBatches * 2 * kSlices,
                                                        adds || i % kBandBatches > 0);
    } else {
      Math::template multiply<C::kRowType, kWidth>(sums, batches_[i % 2], rows_, i * kSlices / kLineSlices,
                                                   i * kSlices % kLineSlices, adds || i > 0);
    }
  }

  const Pipeline<C>& pipe_;
  Ring& ring_;
  uint32_t weights_;
  decltype(Math::rows_handle(0)) rows_;
  Band words_;
  Batch<kSlices> batches_[2];
};

}  // namespace chord
