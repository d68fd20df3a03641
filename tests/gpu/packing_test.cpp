// Packing, and the exactness of dequantisation.
#include <cmath>

#include "harness.hpp"
#include "support/unpack.hpp"

namespace chord {
namespace {

using testing::HasSubstr;

using Packing = GpuTest;
CHORD_FOR_EACH_ENCODING(Dequantisation);

std::vector<uint8_t> codes_of(const DeviceWeights& weights) {
  std::vector<uint8_t> codes;
  for (const uint8_t pair : weights.words.download<uint8_t>())
    codes.insert(codes.end(), {uint8_t(pair % 16), uint8_t(pair / 16)});
  return codes;
}

chord_status pack_codes(const DeviceWeights& weights, const std::vector<uint8_t>& codes) {
  const DeviceBuffer on_gpu(codes);
  chord_source source = weights.source();
  source.codes = on_gpu.data();
  source.in_words = 0;
  const chord_status status = chord_pack(&weights.packed(), &source, nullptr);
  check_cuda(cudaDeviceSynchronize(), "packing");
  return status;
}

/// Each channel has one scale and the codes 0..15 twice; row r of x picks weight r.
void expect_weights(const Plan& plan, std::vector<float> scales, double tolerance) {
  scales.resize(round_up(static_cast<int>(scales.size()), 8));
  const int n = static_cast<int>(scales.size());
  DeviceWeights weights(1, n, 32, 1);
  std::vector<uint32_t> words(4 * scales.size());
  for (size_t i = 0; i < words.size(); ++i) words[i] = i % 2 == 0 ? 0x76543210 : 0xfedcba98;
  std::vector<Bits16> bits(n);
  std::ranges::transform(scales, bits.begin(), [](float scale) { return to_bits(scale); });
  weights.words.upload(words);
  weights.scales.upload(bits);
  weights.pack();

  Gemm gemm(weights, plan);
  gemm.operands.x.fill(0);
  for (size_t row = 0; row < 32; ++row) gemm.operands.x.upload(std::vector{to_bits(1)}, row * 33);
  for (const Schedule& schedule : each_kernel(1)) {
    if (schedule.stream_k != 0) continue;
    gemm.run(running(schedule));
    const std::vector<Bits16> out = gemm.operands.out.download<Bits16>(0, size_t{32} * n);
    for (int i = 0; i < 32 * n; ++i) {
      const float expected = from_bits(to_bits(static_cast<float>(i / n % 16 - 8) * scales[i % n]));
      ASSERT_NEAR(from_bits(out[i]), expected, tolerance) << name_of(schedule) << ", scale " << scales[i % n];
    }
  }
}

std::vector<float> every_scale_between(float low, float high) {
  std::vector<float> scales;
  for (Bits16 bits = to_bits(low); bits < to_bits(high); ++bits)
    scales.push_back(from_bits(bits % 3 == 0 ? bits | 0x8000 : bits));
  return scales;
}

TEST_P(Dequantisation, IsExactForEveryCodeAndScale) {
  const Plan plan = plan_of(routing_of_counts({32}));
  expect_weights(plan, {1, -1, -1, 0, 0x1p-20F, 0x1p-20F, 3, 3}, 0);
  expect_weights(plan, every_scale_between(0x1p-94F, 0x1p27F), 0);
}

TEST_P(Dequantisation, TinyScalesAreRightToWithinTwoToTheMinus90) {
  expect_weights(plan_of(routing_of_counts({32})), every_scale_between(0, 0x1p-94F), 0x1p-90);
}

TEST_F(Packing, UnpacksToTheCheckpointAndZeroPadding) {
  const DeviceWeights weights(2, 264, 96, 1);
  const HostExpert original = weights.download(1);
  const HostExpert padded = unpack(weights.packed_bytes.download<uint8_t>(), packed::Extent::of(264, 96), 1);
  for (int channel = 0; channel < padded.n; ++channel) {
    for (int word = 0; word < padded.k / 8; ++word) {
      const bool real = channel < 264 && word < 12;
      ASSERT_EQ(padded.words[channel * 16 + word], real ? original.words[channel * 12 + word] : 0x88888888);
      ASSERT_EQ(padded.scales[channel * 4 + word / 4], real ? original.scales[channel * 3 + word / 4] : 0);
    }
  }
  EXPECT_TRUE(weights.packed_bytes.guards_intact());
}

TEST_F(Packing, CodesAndWordsPackAlike) {
  DeviceWeights weights(3, 136, k_from(160), 1, bare_under_test());
  const auto from_words = weights.packed_bytes.download<uint8_t>();
  weights.packed_bytes.fill(0);
  check(pack_codes(weights, codes_of(weights)));
  EXPECT_TRUE(weights.packed_bytes.download<uint8_t>() == from_words);
}

TEST_F(Packing, WiderGroupsRepeatTheirScales) {
  for (const int group : {64, 128}) {
    DeviceWeights weights(2, 136, 384, 1);
    const auto wide = weights.scales.download<Bits16>(0, 2 * 136 * 384 / group);
    const DeviceBuffer wide_scales(wide);
    chord_source source = weights.source();
    source.scales = wide_scales.data();
    source.group_size = group;
    check(chord_pack(&weights.packed(), &source, nullptr));
    const auto from_wide = weights.packed_bytes.download<uint8_t>();

    std::vector<Bits16> repeated;
    for (const Bits16 scale : wide) repeated.insert(repeated.end(), group / 32, scale);
    weights.scales.upload(repeated);
    weights.pack();
    EXPECT_TRUE(weights.packed_bytes.download<uint8_t>() == from_wide) << group;
  }
}

TEST_F(Packing, RefusesValuesOutOfRangeWithTheirPositionAndKeepsTheOldWeights) {
  DeviceWeights weights(2, 16, 96, 1);
  const auto before = weights.packed_bytes.download<uint8_t>();
  std::vector<uint8_t> codes = codes_of(weights);
  codes[(16 + 3) * 96 + 70] = 16;
  EXPECT_EQ(pack_codes(weights, codes), CHORD_INVALID_ARGUMENT);
  EXPECT_THAT(chord_last_error(), HasSubstr("codes[1, 3, 70] is 16"));

  for (const float scale : {0x1p27F, -0x1p40F, INFINITY, NAN}) {
    weights.scales.upload(std::vector{to_bits(scale)}, (16 + 5) * 3 + 2);
    EXPECT_THAT([&] { weights.pack(); }, testing::ThrowsMessage<Error>(HasSubstr("scales[1, 5, 2]")));
  }
  EXPECT_TRUE(weights.packed_bytes.download<uint8_t>() == before);
}

}  // namespace
}  // namespace chord
