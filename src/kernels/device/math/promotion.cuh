// The FP8 tensor cores cut each product off at 2^-13 of the running sum, towards zero, so a large sum comes
// out low. Now and then, a sum's high part is therefore set aside, and the exact remainder runs on.
#pragma once

#include <cuda_fp8.h>

#include "device/math/fragments.cuh"
#include "device/pipeline/pipeline.cuh"
#include "formats/pairs.cuh"
#include "ptx/arithmetic.cuh"
#include "ptx/warp.cuh"

namespace chord {

/// The sums of 16-bit rows have all of FP32's bits.
struct NoPromotion {
  static constexpr bool kPauses = false;

  template <class Pipe>
  CHORD_DEVICE NoPromotion(const Pipe&, int /*panel*/) {}

  CHORD_DEVICE static constexpr int first_pause(int /*steps*/) { return 0; }
};

/// The loop pauses when a given number of steps is left. Those numbers depend on the channel but not on the
/// tile. In batch-invariant mode, nor does the arithmetic.
template <class C, int kRows>
class Promotion {
 public:
  static constexpr bool kPauses = true;

  CHORD_DEVICE Promotion(const Pipeline<C>& pipe, int panel)
      : pipe_(pipe),
        lead_((panel * C::kBricks + ptx::uniform(consumer_thread()) / kWarpgroupThreads) & 1
                  ? promotion::kLeadSteps
                  : 0) {}

  CHORD_DEVICE int first_pause(int steps) const {
    return promotion::next_pause(steps, steps, lead_, kSafeSteps);
  }

  /// Makes the sums whole again.
  CHORD_DEVICE void restore(Accumulators<kRows>& sums, int steps_done) const {
    if (steps_done <= kSafeSteps) return;
    add_wide(sums, kUnit);
#pragma unroll
    for (int group = kWide; group < kGroups; ++group)
      add(sums, group, group < kHeld ? held_[group] : in_memory(group), kUnit);
  }

  /// Sets aside what each sum will be halfway to the next pause, if it goes on as it began. The remainder
  /// then passes through zero, and so stays small for twice as long. Returns that pause.
  CHORD_DEVICE int set_aside(Accumulators<kRows>& sums, int steps, int steps_left) {
    const int pause = promotion::next_pause(steps, steps_left, lead_, kSafeSteps);
    const float ahead =
        fmaf((steps_left - pause) * (0.5F / kUnit), ptx::reciprocal(steps - steps_left), 1 / kUnit);
    find_wide(sums, ahead);
    add_wide(sums, -kUnit);
#pragma unroll
    for (int group = kWide; group < kGroups; ++group) {
      const uint2 high{rounded(&sums[0][4 * group], ahead), rounded(&sums[1][4 * group], ahead)};
      (group < kHeld ? held_[group] : in_memory(group)) = high;
      add(sums, group, high, -kUnit);
    }
    return pause;
  }

 private:
  static constexpr int kSafeSteps = C::Format::kInfo.safe_steps;
  static constexpr int kGroups = kRows / kRowGroup;
  static constexpr int kHeld = promotion::held_groups(kRows, C::kConsumerRegisters);
  static constexpr int kWide = promotion::wide_groups(kRows, C::kConsumerRegisters);

  // A high part is an E5M2 number of these units. That spans every sum of up to max_fp8_k products.
  static constexpr float kUnit = 0x1p16F;

  CHORD_DEVICE uint2& in_memory(int group) const {
    return pipe_.end_of_high_parts()[consumer_thread() - (group - kHeld + 1) * C::kConsumerThreads];
  }

  CHORD_DEVICE static uint32_t rounded(const float* four, float factor) {
    return __nv_fp8x4_e5m2(float4{four[0] * factor, four[1] * factor, four[2] * factor, four[3] * factor})
        .__x;
  }

  /// E5M2 is the upper byte of FP16.
  CHORD_DEVICE static float4 widened(uint32_t bytes) {
    const float2 low = widen_pair<RowType::kFp16>(ptx::pick_bytes(bytes, 0, 0x1404));
    const float2 high = widen_pair<RowType::kFp16>(ptx::pick_bytes(bytes, 0, 0x3424));
    return {low.x, low.y, high.x, high.y};
  }

  CHORD_DEVICE static void add(float* four, float4 high, float factor) {
    four[0] = fmaf(high.x, factor, four[0]), four[1] = fmaf(high.y, factor, four[1]);
    four[2] = fmaf(high.z, factor, four[2]), four[3] = fmaf(high.w, factor, four[3]);
  }

  CHORD_DEVICE static void add(Accumulators<kRows>& sums, int group, uint2 high, float factor) {
    add(&sums[0][4 * group], widened(high.x), factor);
    add(&sums[1][4 * group], widened(high.y), factor);
  }

  /// A high part in FP32 needs no rounding, except to give the bits of one in a byte.
  CHORD_DEVICE void find_wide(const Accumulators<kRows>& sums, float ahead) {
#pragma unroll
    for (int i = 0; i < 2 * kWide; ++i) {
      const float* four = &sums[i % 2][i / 2 * 4];
      wide_[i] = {four[0] * ahead, four[1] * ahead, four[2] * ahead, four[3] * ahead};
    }
    if (!pipe_.params.batch_invariant) return;
#pragma unroll
    for (int i = 0; i < 2 * kWide; ++i) wide_[i] = widened(__nv_fp8x4_e5m2(wide_[i]).__x);
  }

  CHORD_DEVICE void add_wide(Accumulators<kRows>& sums, float factor) const {
#pragma unroll
    for (int i = 0; i < 2 * kWide; ++i) add(&sums[i % 2][i / 2 * 4], wide_[i], factor);
  }

  const Pipeline<C>& pipe_;
  int lead_;
  float4 wide_[2 * kWide + 1] = {};  // no array may be empty
  uint2 held_[kHeld] = {};
};

template <class C, int kRows>
using PromotionFor = std::conditional_t<C::kRowType == RowType::kFp8, Promotion<C, kRows>, NoPromotion>;

}  // namespace chord
