// When the sums of FP8 rows are promoted, and where their high parts wait. math/promotion.cuh does it.
//
// A sum of one sign loses about 1% over its format's `safe_steps` from zero, or twice as many centred on
// zero.
#pragma once

#include "device/pipeline/variants.hpp"

namespace chord::promotion {

/// A high part leaves up to an eighth of its sum behind. From here on, that uses up half of the safe range.
constexpr int kLongSumSteps = 56;

/// Odd bricks of channels pause this much earlier than even ones, which meanwhile keep the tensor cores busy.
constexpr int kLeadSteps = 2;

/// How many steps are left at the pause after the one with `steps_left`, or at the first. 0 is the end.
CHORD_HOST_DEVICE constexpr int next_pause(int steps, int steps_left, int lead, int safe_steps) {
  const int done = steps - steps_left + lead;
  const int next = steps_left == steps ? safe_steps : done + (done < kLongSumSteps ? 2 : 1) * safe_steps;
  return next < steps ? steps - next + lead : 0;
}

/// What is left beside the sums and a loop with full batches.
CHORD_HOST_DEVICE constexpr int spare_registers(int rows, int consumer_registers) {
  return consumer_registers - rows - 57;
}

/// A high part is one byte. Those of this many row groups stay in registers, and the rest in shared memory.
CHORD_HOST_DEVICE constexpr int held_groups(int rows, int consumer_registers) {
  return rows / 4 <= spare_registers(rows, consumer_registers) ? rows / kRowGroup : 1;
}

/// Of the held groups, this many have room for FP32 in place of the bytes, which halves their instructions.
CHORD_HOST_DEVICE constexpr int wide_groups(int rows, int consumer_registers) {
  const int fit = (spare_registers(rows, consumer_registers) - rows / 4) / (kRowGroup - kRowGroup / 4);
  return fit < 0 ? 0 : fit < rows / kRowGroup ? fit : rows / kRowGroup;
}

constexpr int shared_bytes(const Variant& variant, int block_m, int steps, const FormatInfo& format) {
  if (format.rows != RowType::kFp8 || steps <= format.safe_steps) return 0;
  return (block_m - kRowGroup * held_groups(block_m, variant.consumer_registers)) * variant.block_n;
}

}  // namespace chord::promotion
