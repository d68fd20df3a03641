// How INT4 codes become 16-bit weights: (code - zero) * scale, rounded once.
//
// A word holds an even and an odd channel's codes in turn. `scales` has those two channels' stored scales,
// and `zeros` their zero points, each in its channel's nibble of its half.
#pragma once

#include "formats/layout.hpp"

#ifdef __CUDACC__
#include "formats/pairs.cuh"
#include "ptx/arithmetic.cuh"
#endif

namespace chord {

constexpr uint32_t kEvenNibbles = 0x000f000f;
constexpr uint32_t kOddNibbles = 0x00f000f0;
constexpr uint32_t kZeroNibbles = 0x00f0000f;

/// A nibble in bits 0-3 of a BF16 number is code * 2^-133, and in bits 4-7 code * 2^-129. So a masked code is
/// already a number, and the stored scales bring both kinds to 2^-32 of the weight.
struct Bf16Codes {
  static constexpr RowType kRows = RowType::kBf16;
  static constexpr float kEvenScaleFold = 0x1p101F;
  static constexpr float kOddScaleFold = 0x1p97F;
  static constexpr float kUnfold = 0x1p32F;      // takes a sum to the value that it stands for
  static constexpr float kScaleLimit = 0x1p27F;  // folding overflows from here on
  static constexpr const char* kScaleRule = "finite and under 2^27 in size";
  static constexpr std::array kNames{"int4", "int4-g128", "int4-zeros", "int4-zeros-g128"};

#ifdef __CUDACC__
  /// Eight times a scale is a BF16 number, so one FMA does it all.
  CHORD_HOST_DEVICE static void dequantise(uint32_t codes, uint32_t scales, uint32_t (&fragment)[4]) {
    constexpr uint32_t kMinusEight = 0x80808008;  // in the position of each kind of nibble
    const __nv_bfloat162 scale = as_pair(scales);
    const __nv_bfloat162 bias = __hmul2(scale, as_pair(kMinusEight));
    for (int i = 0; i < 2; ++i) {
      const uint32_t bytes = codes >> 8 * i;
      fragment[2 * i] =
          as_word(multiply_add(as_pair(bytes & kEvenNibbles), half_of(scale, 0), half_of(bias, 0)));
      fragment[2 * i + 1] =
          as_word(multiply_add(as_pair(bytes & kOddNibbles), half_of(scale, 1), half_of(bias, 1)));
    }
  }

  /// Other multiples are not, so a zero point needs a subtraction of its own.
  CHORD_HOST_DEVICE static void dequantise(uint32_t codes, uint32_t scales, uint32_t zeros,
                                           uint32_t (&fragment)[4]) {
    for (int i = 0; i < 4; ++i) {
      const uint32_t pair = codes >> i / 2 * 8 & (i % 2 == 0 ? kEvenNibbles : kOddNibbles);
      const __nv_bfloat162 steps = __hsub2(as_pair(pair), half_of(as_pair(zeros & kZeroNibbles), i % 2));
      fragment[i] = as_word(__hmul2(steps, half_of(as_pair(scales), i % 2)));
    }
  }
#endif
};

/// FP16 has no range to spare for a fold. Under the exponent of 1024, or of 64, a nibble counts whole
/// numbers.
struct Fp16Codes {
  static constexpr RowType kRows = RowType::kFp16;
  static constexpr float kEvenScaleFold = 1;
  static constexpr float kOddScaleFold = 1;
  static constexpr float kUnfold = 1;
  static constexpr float kScaleLimit = 0x1p12F;  // 16 times this overflows
  static constexpr const char* kScaleRule = "finite and under 4096 in size";
  static constexpr std::array kNames{"int4-fp16", "int4-g128-fp16", "int4-zeros-fp16",
                                     "int4-zeros-g128-fp16"};

#ifdef __CUDACC__
  CHORD_HOST_DEVICE static void dequantise(uint32_t codes, uint32_t scales, uint32_t (&fragment)[4]) {
    subtract_and_scale(codes, scales, kOddBase << 16 | kEvenBase | (0x88888888 & kZeroNibbles), fragment);
  }

  CHORD_HOST_DEVICE static void dequantise(uint32_t codes, uint32_t scales, uint32_t zeros,
                                           uint32_t (&fragment)[4]) {
    subtract_and_scale(codes, scales, ptx::and_or(zeros, kZeroNibbles, kOddBase << 16 | kEvenBase), fragment);
  }

 private:
  static constexpr uint32_t kEvenBase = 0x6400;
  static constexpr uint32_t kOddBase = 0x5400;

  CHORD_HOST_DEVICE static void subtract_and_scale(uint32_t codes, uint32_t scales, uint32_t based_zeros,
                                                   uint32_t (&fragment)[4]) {
    for (int i = 0; i < 4; ++i) {
      const uint32_t pair = i % 2 == 0 ? ptx::and_or(codes >> i / 2 * 8, kEvenNibbles, kEvenBase * 0x10001)
                                       : ptx::and_or(codes >> i / 2 * 8, kOddNibbles, kOddBase * 0x10001);
      const __half2 steps = __hsub2(as_pair<kRows>(pair), half_of(as_pair<kRows>(based_zeros), i % 2));
      fragment[i] = as_word(__hmul2(steps, half_of(as_pair<kRows>(scales), i % 2)));
    }
  }
#endif
};

}  // namespace chord
