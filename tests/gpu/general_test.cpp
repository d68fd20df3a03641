// What only the general kernels have: the other formats, biases and the other activations.
#include <fmt/ranges.h>

#include <cmath>

#include "harness.hpp"
#include "served/kernel_sets.hpp"
#include "support/files.hpp"
#include "support/on_host.hpp"
#include "support/recipes.hpp"

namespace chord {
namespace {

/// Runs once for each format whose general kernels are built.
class General : public GpuTest, public testing::WithParamInterface<int> {
 protected:
  void SetUp() override {
    if (guarded([] { kernel_set_for(GetParam(), {}, true); }) != CHORD_OK) GTEST_SKIP() << chord_last_error();
    GpuTest::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    if (!format_runs_on(GetParam(), arch())) GTEST_SKIP() << "this GPU has no kernels of the format";
  }
};
class Fp4 : public General {};
class Integer : public General {};

INSTANTIATE_TEST_SUITE_P(, General, testing::Range(0, kFormatCount), format_in_test_name);
INSTANTIATE_TEST_SUITE_P(, Fp4, testing::Values(kMxfp4, kNvfp4, format_named("mxfp4-fp8")),
                         format_in_test_name);
INSTANTIATE_TEST_SUITE_P(, Integer, testing::ValuesIn(integer_formats()), format_in_test_name);

TEST_P(General, EveryActivationMatchesBothReferences) {
  for (const bool has_bias : {false, true}) {
    for (const Recipe& recipe : every_activation(GetParam(), has_bias)) {
      SCOPED_TRACE(fmt::to_string(recipe.key()));
      const DeviceWeights weights(3, 528, recipe.whole_groups(2080), 1, recipe);
      Gemm gemm(weights, make_plan(routing_of_counts({3, 0, 70}), Encoding::kOffsets64));
      gemm.expect_each_kernel_right();
      EXPECT_EQ(CpuCheck(gemm.operands, gemm.plan.host(), 2, 4).fault(gemm.operands), "");
    }
  }
}

TEST_P(General, AnExpertIsOneSliceThatCanBeMoved) {
  DeviceWeights weights(2, 264, 256, 1, {.format = GetParam(), .has_bias = true});
  Gemm first(weights, make_plan(routing_of_counts({5, 0}), Encoding::kOffsets64));
  Gemm second(weights, make_plan(routing_of_counts({0, 5}), Encoding::kOffsets64));
  first.run();
  second.run();
  ASSERT_FALSE(first.output() == second.output());
  const size_t bytes = weights.packed().bytes / 2;
  weights.packed_bytes.upload(weights.packed_bytes.download<uint8_t>(0, bytes), bytes);
  second.run();
  EXPECT_TRUE(first.output() == second.output());
}

TEST_P(General, ABadBiasOrGlobalScaleIsRefusedWithItsPosition) {
  DeviceWeights weights(2, 16, 128, 1, {.format = GetParam(), .has_bias = true});
  const auto before = weights.packed_bytes.download<uint8_t>();
  if (GetParam() == kNvfp4) {
    weights.global_scale.upload(std::vector{0x1p64F}, 16 + 3);
    EXPECT_THAT([&] { weights.pack(); }, fails_with("global_scale[1, 3]"));
  }
  weights.bias.upload(std::vector{NAN}, 16 + 5);
  EXPECT_THAT([&] { weights.pack(); }, fails_with("bias[1, 5]"));
  EXPECT_TRUE(weights.packed_bytes.download<uint8_t>() == before);
}

TEST_P(Fp4, ANanScaleIsRefusedWithItsPosition) {
  DeviceWeights weights(2, 16, 96, 1, {GetParam()});
  weights.scales.upload(std::vector<uint8_t>{255}, (16 + 5) * 96 / weights.recipe().group_size() + 2);
  EXPECT_THAT([&] { weights.pack(); }, fails_with("scales[1, 5, 2] is 255"));
}

// Channel c has scale c and the codes 0 to 15 twice. Row r of x picks weight r.
TEST_P(Fp4, DequantisationIsExactForEveryCodeAndScale) {
  DeviceWeights weights(1, 256, 32, 1, {GetParam()});
  std::vector<uint32_t> words(size_t{4} * 256);
  for (size_t i = 0; i < words.size(); ++i) words[i] = i % 2 == 0 ? 0x76543210 : 0xfedcba98;
  std::vector<uint8_t> scales(weights.scales.bytes());
  for (size_t i = 0; i < scales.size(); ++i) {
    const auto scale = static_cast<uint8_t>(i * 256 / scales.size());
    scales[i] = on_host::holds_scale(GetParam(), scale) ? scale : 0;
  }
  weights.words.upload(words);
  weights.scales.upload(scales);
  if (GetParam() == kNvfp4) weights.global_scale.upload(std::vector(256, 1.0F));
  weights.pack();

  const HostExpert host = weights.download(0);
  Gemm gemm(weights, make_plan(routing_of_counts({32}), Encoding::kOffsets64));
  gemm.operands.x.fill(0);
  for (size_t row = 0; row < 32; ++row) gemm.operands.x.upload(std::vector{to_bits(1)}, row * 33);
  gemm.operands.update_rows();
  for (const Schedule& schedule : each_kernel(1, GetParam())) {
    gemm.run(running(schedule));
    const std::vector<Bits16> out = gemm.output();
    for (int channel = 0; channel < 256; ++channel) {
      const std::vector<double> wanted = decoded_channel(host, channel);
      for (int k = 0; k < 32; ++k) {
        // Sums are carried times 2^-32, so the smallest are subnormal.
        ASSERT_NEAR(from_bits(out[k * 256 + channel]), wanted[k], std::abs(wanted[k]) < 0x1p-94 ? 0x1p-94 : 0)
            << name_of(schedule) << ", scale " << channel;
      }
    }
  }
}

// Row r of x picks weight r, of every scale that the format holds exactly.
TEST_P(Integer, DequantisationIsExactForEveryCodeAndScale) {
  const Recipe recipe{GetParam()};
  const RowType type = recipe.coding().type;
  const int least = type == RowType::kFp16 ? 0 : to_bits(0x1p-94F);
  const int n = to_bits(type == RowType::kFp16 ? 0x1p12F : 0x1p27F, type) - least;
  DeviceWeights weights(1, n, 128, 1, recipe);
  std::vector<uint32_t> words(size_t{16} * n);
  for (size_t i = 0; i < words.size(); ++i) words[i] = i % 2 == 0 ? 0x76543210 : 0xfedcba98;
  std::vector<Bits16> scales(weights.scales.bytes() / sizeof(Bits16));
  for (size_t i = 0; i < scales.size(); ++i)
    scales[i] = (least + i * n / scales.size()) | (i % 3 == 0 ? 0x8000 : 0);
  weights.words.upload(words);
  weights.scales.upload(scales);
  weights.pack();

  const HostExpert host = weights.download(0);
  Gemm gemm(weights, make_plan(routing_of_counts({128}), Encoding::kOffsets64));
  gemm.operands.x.fill(0);
  for (size_t row = 0; row < 128; ++row) gemm.operands.x.upload(std::vector{to_bits(1, type)}, row * 129);
  gemm.operands.update_rows();
  for (const Schedule& schedule : each_kernel(1, GetParam())) {
    gemm.run(running(schedule));
    const std::vector<Bits16> out = gemm.output();
    for (int channel = 0; channel < n; ++channel) {
      const std::vector<double> wanted = decoded_channel(host, channel);
      for (int k = 0; k < 128; ++k)
        ASSERT_EQ(from_bits(out[k * n + channel], type), wanted[k])
            << name_of(schedule) << ", channel " << channel;
    }
  }
}

TEST_P(Integer, AZeroPointOver15OrAScaleThatOverflowsIsRefusedWithItsPosition) {
  const Recipe recipe{GetParam()};
  const int k = recipe.whole_groups(3 * recipe.group_size()), groups = k / recipe.group_size();
  DeviceWeights weights(2, 16, k, 1, recipe);
  if (kFormats.at(GetParam()).has_zeros) {
    weights.zeros.upload(std::vector<uint8_t>{16}, (16 + 4) * groups + 1);
    EXPECT_THAT([&] { weights.pack(); }, fails_with("zeros[1, 4, 1] is 16"));
  }
  const bool is_fp16 = recipe.coding().type == RowType::kFp16;
  weights.scales.upload(std::vector{to_bits(is_fp16 ? -4096 : INFINITY, recipe.coding().type)},
                        (16 + 5) * groups + 2);
  EXPECT_THAT([&] { weights.pack(); },
              fails_with(is_fp16 ? "scales[1, 5, 2] is -4096" : "scales[1, 5, 2] is inf"));
}

TEST_P(Fp4, GroupsThatFp8RoundsAreCountedOrElseRefused) {
  DeviceWeights weights(2, 16, 96, 1, {GetParam()});
  weights.scales.upload(std::vector<uint8_t>{100, 100}, 3 * 20);
  chord_source source = weights.source();
  const bool rounds = weights.recipe().has_fp8_rows();
  EXPECT_EQ(chord_pack(&weights.packed(), &source, nullptr), rounds ? CHORD_INVALID_ARGUMENT : CHORD_OK);
  int64_t rounded_groups = -1;
  source.rounded_groups = &rounded_groups;
  check(chord_pack(&weights.packed(), &source, nullptr));
  EXPECT_EQ(rounded_groups, rounds ? 2 : 0);
}

}  // namespace
}  // namespace chord
