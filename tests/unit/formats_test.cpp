// The formats and the activations, with the kernels' own code run on the CPU.
#include <fmt/ranges.h>

#include <cmath>
#include <numeric>
#include <random>

#include "served/shapes.hpp"
#include "support/files.hpp"
#include "support/host_weights.hpp"
#include "support/on_host.hpp"
#include "support/recipes.hpp"

namespace chord {
namespace {

std::vector<Bits16> random_row(int length, RowType type) {
  std::mt19937 random(2);
  std::vector<Bits16> row(length);
  std::ranges::generate(row, [&] { return to_bits(std::normal_distribution<float>()(random), type); });
  return row;
}

std::string text_of(const Recipe& recipe) { return fmt::to_string(recipe.key()); }

/// Of all that its type can hold.
std::vector<uint16_t> every_scale(int format) {
  std::vector<uint16_t> scales(size_t{1} << 8 * kFormats.at(format).scale_bytes());
  std::iota(scales.begin(), scales.end(), 0);
  return scales;
}

/// The largest error of the weights with each scale that the format holds, and NaN for the others.
std::vector<double> errors_by_scale(int format) {
  const std::vector<uint16_t> scales = every_scale(format);
  HostWeights weights = with_every_code(format, scales);
  weights.pack();
  const auto channels = weights.as_multiplied(0);
  const HostExpert expert = weights.expert(0);
  std::vector<double> errors(scales.size(), NAN);
  for (const uint16_t scale : scales) {
    if (!on_host::holds_scale(format, scale)) continue;
    const std::vector<double> wanted = decoded_channel(expert, scale);
    errors[scale] = 0;
    for (int k = 0; k < 128; ++k) {
      const double error = std::abs(channels[scale][k] - wanted[k]);
      errors[scale] = std::isnan(error) ? INFINITY : std::max(errors[scale], error);
    }
  }
  return errors;
}

class EachFormat : public testing::TestWithParam<int> {};
class IntegerFormat : public EachFormat {};
INSTANTIATE_TEST_SUITE_P(, EachFormat, testing::Range(0, kFormatCount), format_in_test_name);
INSTANTIATE_TEST_SUITE_P(, IntegerFormat, testing::ValuesIn(integer_formats()), format_in_test_name);

TEST_P(IntegerFormat, IsExactForEveryScaleThatDoesNotOverflow) {
  const RowType type = output_type(kFormats.at(GetParam()).rows);
  const std::vector<double> errors = errors_by_scale(GetParam());
  for (const uint16_t scale : every_scale(GetParam())) {
    const float size = std::abs(from_bits(scale, type));
    if (!(size < (type == RowType::kFp16 ? 0x1p12F : 0x1p27F))) {
      ASSERT_THAT(errors[scale], testing::IsNan()) << size;
    } else {
      ASSERT_LE(errors[scale], type == RowType::kBf16 && size < 0x1p-94F ? 0x1p-90 : 0) << size;
    }
  }
}

TEST_P(IntegerFormat, TakesWiderGroupsByRepeatingTheirScales) {
  const Recipe recipe{GetParam()};
  HostWeights wide(2, 136, 384, recipe);
  HostWeights repeated = wide;
  const size_t copies = 128 / recipe.group_size();
  wide.scales.resize(wide.scales.size() / copies);
  wide.zeros.resize(wide.zeros.size() / copies);
  for (size_t i = 0; i < repeated.scales.size(); ++i) repeated.scales[i] = wide.scales[i / copies];
  for (size_t i = 0; i < repeated.zeros.size(); ++i) repeated.zeros[i] = wide.zeros[i / copies];
  wide.pack();
  repeated.pack();
  EXPECT_TRUE(wide.as_multiplied(1) == repeated.as_multiplied(1));
}

TEST(Formats, GroupsOf128TakeNoMoreBitsThanTheirCheckpoint) {
  const auto bits = [](const char* name) {
    return 8.0 * static_cast<double>(expert_bytes(format_named(name), 4096, 7168)) / 4096 / 7168;
  };
  for (const char* name : {"int4-g128", "int4-g128-fp16"}) EXPECT_EQ(bits(name), 4 + 16.0 / 128);
  for (const char* name : {"int4-zeros-g128", "int4-zeros-g128-fp16"}) EXPECT_EQ(bits(name), 4 + 20.0 / 128);
}

TEST(Formats, Mxfp4InFp8IsExactWhereAChannelHasOneScale) {
  const std::vector<double> errors = errors_by_scale(format_named("mxfp4-fp8"));
  EXPECT_THAT(std::span(errors).first(161), testing::Each(0));
  EXPECT_THAT(std::span(errors).subspan(161), testing::Each(testing::IsNan()));
}

TEST(Formats, Mxfp4IsExactFromTwoToTheMinus100AndRefusesWhatWouldOverflow) {
  const std::vector<double> errors = errors_by_scale(kMxfp4);
  const std::span all(errors);
  EXPECT_THAT(all.subspan(0, 27), testing::Each(testing::Le(0x1p-102)));
  EXPECT_THAT(all.subspan(27, 161 - 27), testing::Each(0));
  EXPECT_THAT(all.subspan(161), testing::Each(testing::IsNan()));
}

TEST(Formats, Nvfp4IsExactForEveryScaleButNan) {
  const std::vector<double> errors = errors_by_scale(kNvfp4);
  for (int scale = 0; scale < 256; ++scale) {
    EXPECT_THAT(errors[scale], testing::NanSensitiveDoubleEq(scale % 128 == 127 ? NAN : 0)) << scale;
  }
}

TEST_P(EachFormat, TheCpuReferenceDecodesAsTheCudaToolkitDoes) {
  const int format = GetParam();
  const bool has_few_scales = kFormats.at(format).scale_bytes() == 1;
  HostWeights weights =
      has_few_scales ? with_every_code(format, every_scale(format)) : HostWeights(1, 256, 128, {format});
  const UnpackedWeights source = weights.source();
  const HostExpert expert = weights.expert(0);
  for (int channel = 0; channel < 256; ++channel) {
    const std::vector<double> wanted = decoded_channel(expert, channel);
    for (int k = 0; k < 128; ++k)
      ASSERT_EQ(on_host::reference_weight(format, source, channel * 128 + k), wanted[k]);
  }
}

TEST_P(EachFormat, EachWeightReachesItsPlaceAndPaddingIsZero) {
  const Recipe recipe{.format = GetParam(), .has_bias = true};
  HostWeights weights(3, 264, recipe.whole_groups(160), recipe);
  weights.pack();
  const auto channels = weights.as_multiplied(2);
  const HostExpert expert = weights.expert(2);
  for (int channel = 0; channel < 512; ++channel) {
    std::vector<double> wanted = channel < 264 ? decoded_channel(expert, channel) : std::vector<double>{};
    wanted.resize(256);
    ASSERT_EQ(channels[channel], wanted) << channel;
  }
}

TEST(Formats, ScalesTakeOneByteAndAChannelsTermsFour) {
  EXPECT_EQ(expert_bytes(kMxfp4, 4096, 7168), 4096 * (7168 / 2 + 7168 / 32));
  EXPECT_EQ(expert_bytes(kNvfp4, 4096, 7168), 4096 * (7168 / 2 + 7168 / 16 + 4));
  EXPECT_EQ(slice_of(kInt4, 4096, 7168, true).bytes, expert_bytes(kInt4, 4096, 7168) + int64_t{4} * 4096);
}

void expect_right_row(HostWeights& weights, const Recipe& recipe) {
  weights.pack();
  const HostExpert expert = weights.expert(1);
  const std::vector<Bits16> x = random_row(expert.k, recipe.coding().type);
  const std::vector<float> wanted = activated(reference_rows(expert, x), expert.n, recipe);
  const std::vector<Bits16> row = weights.multiply(1, x);
  ASSERT_EQ(row.size(), wanted.size());
  EXPECT_LE(row_error(row, wanted, {recipe.coding().type}), 0.51) << text_of(recipe);  // one rounding
}

TEST_P(EachFormat, EveryBiasAndActivationMatchesTheReference) {
  for (const bool has_bias : {false, true}) {
    for (const Recipe& recipe : every_activation(GetParam(), has_bias)) {
      HostWeights weights(2, 272, recipe.whole_groups(160), recipe);
      expect_right_row(weights, recipe);
    }
  }
}

TEST(Epilogue, Fp16OverflowsOnlyWhereTheResultDoes) {
  const int format = format_named("int4-fp16");
  const auto first_outputs = [&](bool gated, std::vector<float> sums) {
    HostWeights weights(1, 16, 32, {format, gated});
    sums.resize(256);
    const std::vector<Bits16> row = on_host::finish_row(weights.pack(), 0, sums);
    return std::pair(from_bits(row[0], RowType::kFp16), from_bits(row[1], RowType::kFp16));
  };
  EXPECT_EQ(first_outputs(false, {65519, -65520}), std::pair(65504.0F, -INFINITY));
  // Two gates, then their ups. One of each is past FP16's range.
  EXPECT_EQ(first_outputs(true, {0x1p20F, -0x1p20F, 0x1p-6F, 0x1p20F}), std::pair(0x1p14F, 0.0F));
}

TEST(Epilogue, AGlobalScaleMayBeOneForEachExpert) {
  HostWeights weights(2, 16, 32, {kNvfp4});
  weights.global_scale = {3, -0.25F};
  expect_right_row(weights, {kNvfp4});
}

TEST(Epilogue, NoActivationHidesANan) {
  for (const Recipe& recipe : every_activation(kMxfp4, true)) {
    HostWeights weights(1, 16, 32, recipe);
    for (const int lost : {0, 2}) {  // a gate, and its up
      std::vector<float> sums(256);
      sums[lost] = NAN;
      const std::vector<Bits16> row = on_host::finish_row(weights.pack(), 0, sums);
      EXPECT_TRUE(std::isnan(from_bits(row[recipe.gated ? 0 : lost]))) << text_of(recipe);
      EXPECT_FALSE(std::isnan(from_bits(row[1]))) << text_of(recipe);
    }
  }
}

void expect_right_row_maps(RowType type) {
  std::vector<Bits16> row = random_row(80, type);
  row[0] = row[41] = to_bits(-3e4F, type);
  row[2] = to_bits(90, type);
  std::vector<float> values(row.size());
  std::ranges::transform(row, values.begin(), [&](Bits16 bits) { return from_bits(bits, type); });
  for (const Recipe& recipe : every_activation(kInt4, false)) {
    const std::vector<float> wanted = activated(values, 80, recipe);
    chord_row_args args{};
    args.width = static_cast<int>(wanted.size());
    args.silu_mul = recipe.gated ? 1 : 0;
    args.activation = recipe.activation;
    args.in_fp16 = type == RowType::kFp16 ? 1 : 0;
    args.interleaved = recipe.interleaved ? 1 : 0;
    const std::vector<Bits16> out =
        on_host::map_row(args, is_plain(recipe.activation) && !recipe.interleaved, row);
    for (size_t i = 0; i < out.size(); ++i)
      EXPECT_LE(Tolerance{type}.error(from_bits(out[i], type), wanted[i], 1e-15F), 0.51) << text_of(recipe);
  }
}

TEST(RowMap, EveryActivationMatchesTheReference) {
  expect_right_row_maps(RowType::kBf16);
  expect_right_row_maps(RowType::kFp16);
}

TEST(Adapter, ItsProductsJoinTheSumsOfTheSamePackedWeightsBeforeEachActivation) {
  for (const Recipe& recipe : every_activation(kInt4, true)) {
    HostWeights weights(1, 80, 64, recipe);
    chord_packed plain = weights.pack();
    plain.gated = 0;
    plain.activation = {};
    const std::vector<Bits16> x = random_row(64, RowType::kBf16), added = random_row(80, RowType::kBf16);
    const std::vector<Bits16> sums = on_host::finish_row(plain, 0, weights.sums(0, x));
    std::vector<float> totals = reference_rows(weights.expert(0), x);
    for (size_t i = 0; i < totals.size(); ++i) totals[i] += from_bits(added[i]);

    AdaptParams params{};
    params.chunks = recipe.gated ? 5 : 10;
    params.gated = recipe.gated;
    params.interleaved = recipe.interleaved;
    params.gate = Gate::of(recipe.activation);
    if (!recipe.gated && is_plain(recipe.activation)) continue;  // no layer has such weights
    EXPECT_LE(row_error(on_host::adapt_row(params, sums, added), activated(totals, 80, recipe),
                        Tolerance::of_layer(recipe)),
              1)
        << text_of(recipe);
  }
}

// The values are from PyTorch, in FP64, at a gate of 9 and an up of -30, then at -0.5 and 2.
TEST(Reference, TheActivationsAreTheModels) {
  const auto of = [](const chord_activation& activation) {
    return activated(std::vector<float>{9, -0.5, -30, 2}, 4, Recipe::with_activation(kInt4, activation));
  };
  const auto near = [](const std::vector<float>& values) {
    return testing::Pointwise(testing::FloatNear(1e-4), values);
  };
  EXPECT_THAT(of({CHORD_FUNCTION_SILU, 7, 0, 1.702F, 1}), near({-41.999719, -0.448835}));
  EXPECT_THAT(of({CHORD_FUNCTION_SITU, 4, 25, 0, 0}), near({-81.523537, -0.374787}));
  EXPECT_THAT(of(kGelu), near({-270.000000, -0.308572}));
  EXPECT_THAT(of(kRelu2), near({81, 0, 0, 4}));
}

}  // namespace
}  // namespace chord
