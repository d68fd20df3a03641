// FP8 weights and rows, with the kernels' own code run on the CPU.
#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "launch/launch_policy.hpp"
#include "support/host_weights.hpp"
#include "support/on_host.hpp"
#include "support/recipes.hpp"

namespace chord {
namespace {

constexpr int kFp8 = format_named("mxfp4-fp8");
constexpr int kTopScale = 130;

/// Group 0 of channel c has kTopScale, and its other three have scales that are c lower.
HostWeights with_falling_scales() {
  HostWeights weights = with_every_code(kFp8, std::vector<uint16_t>(32, kTopScale));
  for (size_t i = 0; i < weights.scales.size(); ++i) weights.scales[i] -= i % 4 == 0 ? 0 : i / 4;
  return weights;
}

TEST(Fp8Weights, AreExactOverTwelveScalesAndThenRoundedWithinTheBoundAndCounted) {
  HostWeights weights = with_falling_scales();
  weights.pack();
  const auto channels = weights.as_multiplied(0);
  for (int drop = 0; drop < 32; ++drop) {
    const std::vector<double> wanted = decoded_channel(weights.expert(0), drop);
    double worst = 0;
    for (int k = 0; k < 128; ++k) worst = std::max(worst, std::abs(channels[drop][k] - wanted[k]));
    EXPECT_EQ(worst > 0, drop > 11) << drop;
    EXPECT_LE(worst, std::ldexp(1.0, kTopScale - 127 - 13)) << drop;
    EXPECT_EQ(Mxfp4Fp8::rounded_groups(weights.source(), drop), drop > 11 ? 3 : 0) << drop;
  }
}

TEST(Fp8Weights, ALowGroupThatLosesNothingIsNotCounted) {
  HostWeights weights = with_falling_scales();
  std::ranges::fill(weights.words, 0xe64c02a6);  // sizes of 0, 1, 2 and 4
  weights.pack();
  EXPECT_EQ(weights.as_multiplied(0)[12], decoded_channel(weights.expert(0), 12));
  EXPECT_EQ(Mxfp4Fp8::rounded_groups(weights.source(), 12), 0);
  EXPECT_EQ(Mxfp4Fp8::rounded_groups(weights.source(), 13), 3);
}

TEST(Fp8Weights, TheScaleOfAnEmptyGroupCostsTheOthersNothing) {
  HostWeights weights = with_falling_scales();
  for (size_t i = 0; i < weights.words.size(); ++i) {
    if (i % 16 < 4) weights.words[i] = 0x80808080;
  }
  weights.pack();
  EXPECT_EQ(weights.as_multiplied(0)[31], decoded_channel(weights.expert(0), 31));
  EXPECT_EQ(Mxfp4Fp8::rounded_groups(weights.source(), 31), 0);
}

class Int4InFp8 : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(, Int4InFp8,
                         testing::Values(format_named("int4-fp8"), format_named("int4-g128-fp8")),
                         format_in_test_name);

TEST_P(Int4InFp8, OnlyAnExpertWithAMinusEightGetsTheSlowerTableAndBothAreRight) {
  HostWeights weights(2, 264, 256, {GetParam()});
  for (uint32_t& word : weights.words) {
    for (int shift = 0; shift < 32; shift += 4) word |= (word >> shift & 15) == 0 ? 1U << shift : 0;
  }
  weights.words.back() &= 0x0fffffff;
  for (size_t i = 0; i < weights.scales.size(); i += 3) weights.scales[i] |= 0x8000;
  const chord_packed& packed = weights.pack();
  for (const int expert : {0, 1}) {
    EXPECT_EQ(on_host::needs_full_band(packed, expert), expert == 1);
    const auto channels = weights.as_multiplied(expert);
    const HostExpert host = weights.expert(expert);
    for (int channel = 0; channel < 264; ++channel)
      ASSERT_EQ(channels[channel], decoded_channel(host, channel));
  }
}

// The first 128 of channel c have one scale, and the others one that is 2^c lower.
TEST_P(Int4InFp8, AGroupTooSmallForItsChannelIsRoundedWithinTheBoundAndCounted) {
  constexpr float kTop = 1.0F;
  HostWeights weights(1, 32, 256, {GetParam()});
  const int groups = static_cast<int>(weights.scales.size()) / 32;
  for (int i = 0; i < 32 * groups; ++i)
    weights.scales[i] = to_bits(i % groups < groups / 2 ? kTop : std::ldexp(1.17F, -1 - i / groups));
  weights.pack();
  const auto channels = weights.as_multiplied(0);
  for (int channel = 0; channel < 32; ++channel) {
    const std::vector<double> wanted = decoded_channel(weights.expert(0), channel);
    double worst = 0;
    for (int k = 0; k < 256; ++k) worst = std::max(worst, std::abs(channels[channel][k] - wanted[k]));
    EXPECT_EQ(worst > 0, channel >= 10) << channel;
    EXPECT_LE(worst, 0x1p-13 * kTop) << channel;
    EXPECT_EQ(on_host::rounded_groups(GetParam(), weights.source(), channel) > 0, worst > 0) << channel;
  }
}

TEST_P(Int4InFp8, TheScaleOfAnEmptyGroupCostsTheOthersNothing) {
  HostWeights weights(1, 8, 256, {GetParam()});
  std::ranges::fill(weights.words, 0x9a7f3c51);
  std::fill_n(weights.words.begin(), 16, 0x88888888);
  weights.scales[0] = to_bits(0x1p26F);
  weights.pack();
  EXPECT_EQ(weights.as_multiplied(0)[0], decoded_channel(weights.expert(0), 0));
  EXPECT_EQ(on_host::rounded_groups(GetParam(), weights.source(), 0), 0);
}

constexpr int kWidth = 320;  // two groups and a half

struct Quantized {
  Quantized(const void* x, const float* group_scales, int rows) : codes(size_t{kWidth} * rows), scales(rows) {
    on_host::quantize({x, group_scales, codes.data(), scales.data(), nullptr, nullptr, rows, kWidth, 0});
  }

  [[nodiscard]] std::vector<float> row(int index) const {
    std::vector<float> values(kWidth);
    for (int i = 0; i < kWidth; ++i)
      values[i] = on_host::fp8_value(codes[index * kWidth + i]) * scales[index];
    return values;
  }

  std::vector<uint8_t> codes;
  std::vector<float> scales;
};

std::vector<Bits16> normal_rows(int rows, float deviation) {
  std::mt19937 random(3);
  std::vector<Bits16> x(size_t{kWidth} * rows);
  std::ranges::generate(x, [&] { return to_bits(std::normal_distribution<float>(0, deviation)(random)); });
  return x;
}

TEST(Fp8Rows, EachValueGetsTheNearestCodeAndTheLargestGets448) {
  for (const float deviation : {1e-30F, 1.0F, 1e30F}) {
    for (const float outlier : {-5.0F, 1e4F}) {
      std::vector<Bits16> x = normal_rows(1, deviation);
      x[77] = to_bits(outlier * deviation);
      std::vector<float> values(kWidth);
      std::ranges::transform(x, values.begin(), [](Bits16 bits) { return from_bits(bits); });
      const Quantized quantized(x.data(), nullptr, 1);
      EXPECT_EQ(on_host::fp8_value(quantized.codes[77]), std::copysign(448, outlier));
      const std::vector<float> got = quantized.row(0);
      const std::vector<float> nearest = through_fp8(values);
      for (int i = 0; i < kWidth; ++i)
        ASSERT_LE(std::abs(got[i] - values[i]),
                  std::abs(nearest[i] - values[i]) + 1e-6 * std::abs(values[i]));
    }
  }
}

TEST(Fp8Rows, AZeroRowStaysZeroAndOneThatIsNotFiniteSaysSoInItsScale) {
  std::vector<Bits16> x = normal_rows(4, 1);
  const Quantized clean(x.data(), nullptr, 4);
  std::fill_n(x.begin(), kWidth, 0);
  x[kWidth + 9] = to_bits(-INFINITY);
  x[2 * kWidth + 200] = to_bits(NAN);
  const Quantized odd(x.data(), nullptr, 4);
  EXPECT_THAT(odd.row(0), testing::Each(0));
  EXPECT_FALSE(std::isfinite(odd.scales[1]));
  EXPECT_TRUE(std::isnan(odd.scales[2]));
  EXPECT_EQ(odd.row(3), clean.row(3));
}

TEST(Fp8Rows, OfRowsWithAScaleForEach128TheLargestGroupKeepsItsCodes) {
  std::vector<uint8_t> codes(size_t{2} * kWidth);
  for (size_t i = 0; i < codes.size(); ++i) codes[i] = i % 127 | i % 2 << 7;
  const std::vector<float> scales{0.3F, 7.1F, 7.1F / 4, 1, NAN, 1};
  const Quantized quantized(codes.data(), scales.data(), 2);
  EXPECT_EQ(quantized.scales[0], 7.1F);
  EXPECT_TRUE(std::isnan(quantized.scales[1]));
  const std::vector<float> got = quantized.row(0);
  for (int i = 0; i < kWidth; ++i) {
    const float wanted = on_host::fp8_value(codes[i]) * scales[i / 128];
    ASSERT_NEAR(got[i], wanted, i / 128 == 1 ? 0 : std::max(std::abs(wanted) / 16, 7.11F / 1024)) << i;
  }
}

TEST(Fp8Rows, ReorderingGivesEachThreadOfAQuadOneGroupAndChangesNoCode) {
  constexpr int kLength = 256;
  const std::vector<Bits16> x = normal_rows(2, 1);
  const std::vector<float> group_scales{1, 2, 4, 1};
  std::vector<uint8_t> own(size_t{2} * kLength), reordered(own.size());
  std::vector<float> scales(2);
  const auto expect_reordered = [&](const void* rows, const float* given_scales) {
    for (std::vector<uint8_t>* out : {&own, &reordered})
      on_host::quantize({rows, given_scales, out->data(), scales.data(), nullptr, nullptr, 2, kLength, 0},
                        out == &reordered);
    for (size_t k = 0; k < own.size(); ++k)
      ASSERT_EQ(reordered[k / 128 * 128 + k % 32 / 4 * 16 + k % 128 / 32 * 4 + k % 4], own[k]) << k;
  };
  expect_reordered(x.data(), nullptr);
  expect_reordered(std::vector(own).data(), group_scales.data());
}

TEST(Fp8Layer, TheQuantiserFetchesOnlyAlignedPiecesInsideTheWeights) {
  alignas(16) static const uint8_t kWeights = 0;
  for (const int64_t bytes : {16'384, 1'000'016, 330'000'000}) {
    for (const int blocks : {4, 300, 1584}) {
      const WarmPieces pieces = warm_pieces(&kWeights, bytes, 8, blocks);
      EXPECT_LE((blocks - 1) * pieces.stride + pieces.bytes, bytes);
      EXPECT_EQ((pieces.stride | pieces.bytes) % 16, 0);
    }
  }
  EXPECT_GT(warm_pieces(&kWeights, 330'000'000, 8, 300).bytes, 0);
  EXPECT_EQ(warm_pieces(&kWeights, 330'000'000, 0, 6).bytes, 0);
}

}  // namespace
}  // namespace chord
