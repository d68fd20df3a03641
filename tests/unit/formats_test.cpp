// The formats and the activations, with the kernels' own code run on the CPU.
#include <fmt/ranges.h>

#include <cmath>
#include <random>

#include "api/arguments.hpp"
#include "support/files.hpp"
#include "support/on_host.hpp"
#include "support/recipes.hpp"
#include "support/unpack.hpp"

namespace chord {
namespace {

/// A checkpoint in the host's memory, and its packed form.
class HostWeights {
 public:
  HostWeights(int experts, int n, int k, const Recipe& recipe)
      : recipe_(recipe), view_(recipe.packed(experts, n, k)) {
    std::mt19937 random(1);
    const auto filled = [&]<class T>(std::vector<T>& values, size_t count, auto draw) {
      values.resize(count);
      std::ranges::generate(values, [&] { return static_cast<T>(draw(random)); });
    };
    using Integers = std::uniform_int_distribution<uint32_t>;
    const size_t channels = static_cast<size_t>(experts) * n;
    filled(words, channels * k / 8, Integers());
    const std::array usual{Integers(0x3c00, 0x3cff), Integers(120, 123), Integers(0x60, 0x7e)};
    filled(scales, channels * k / recipe.group_size(), usual.at(recipe.format));
    if (recipe.format == kNvfp4) filled(global_scale, channels, std::uniform_real_distribution(1e-4, 2e-4));
    if (recipe.has_bias) filled(bias, channels, std::normal_distribution());
  }

  const chord_packed& pack() {
    memory_.assign(packed_bytes(view_), 0xff);
    view_.data = memory_.data();
    on_host::pack(view_, source());
    return view_;
  }

  UnpackedWeights source() {
    scale_bytes_.assign(scales.begin(), scales.end());
    return {reinterpret_cast<const uint8_t*>(words.data()),
            recipe_.format == kInt4 ? static_cast<const void*>(scales.data()) : scale_bytes_.data(),
            true,
            view_.experts,
            view_.n,
            view_.k,
            recipe_.group_size(),
            recipe_.gated,
            recipe_.interleaved,
            bias.data(),
            global_scale.data(),
            std::ssize(global_scale) > view_.experts};
  }

  [[nodiscard]] HostExpert expert(int index) const {
    const auto part = [&]<class T>(const std::vector<T>& all) {
      const auto count = std::ssize(all) / view_.experts;
      return std::vector<T>(all.begin() + index * count, all.begin() + (index + 1) * count);
    };
    HostExpert host{view_.n, view_.k, part(words), part(scales), recipe_, part(global_scale), part(bias)};
    if (host.global_scale.size() == 1) host.global_scale.resize(view_.n, host.global_scale[0]);
    return host;
  }

  /// After pack(): one row through the MMAs, as plain sums, and then through the epilogue.
  [[nodiscard]] std::vector<Bf16> multiply(int index, const std::vector<Bf16>& x) const {
    const std::vector<float> weights =
        recipe_.format == kInt4 ? int4_operands(index) : on_host::mma_operands(view_, index);
    const size_t k = round_up(view_.k, packed::kStepK);
    std::vector<float> sums(weights.size() / k);
    for (size_t i = 0; i < weights.size(); ++i)
      sums[i / k] += weights[i] * (i % k < x.size() ? from_bf16(x[i % k]) : 0);
    return on_host::finish_row(view_, index, sums);
  }

  std::vector<uint32_t> words;
  std::vector<uint16_t> scales;
  std::vector<float> global_scale;
  std::vector<float> bias;

 private:
  [[nodiscard]] std::vector<float> int4_operands(int index) const {
    const HostExpert padded = unpack({memory_.begin() + index * slice_of(view_).bytes, memory_.end()},
                                     packed::Extent::of(view_.n, view_.k), 0);
    std::vector<float> operands;
    for (int channel = 0; channel < padded.n; ++channel) {
      for (const double weight : decoded_channel(padded, channel))
        operands.push_back(static_cast<float>(weight) / Int4::kUnfold);
    }
    return operands;
  }

  Recipe recipe_;
  chord_packed view_;
  std::vector<uint8_t> scale_bytes_;
  std::vector<uint8_t> memory_;
};

std::vector<Bf16> random_row(int length) {
  std::mt19937 random(2);
  std::vector<Bf16> row(length);
  std::ranges::generate(row, [&] { return to_bf16(std::normal_distribution<float>()(random)); });
  return row;
}

std::string text_of(const Recipe& recipe) { return fmt::to_string(recipe.key()); }

/// Channel c has scale c, or 0 if packing would refuse that, and every code at each of a word's eight places.
HostWeights every_code_and_scale(int format) {
  HostWeights weights(1, 256, 128, {format});
  for (size_t i = 0; i < weights.words.size(); ++i) {
    weights.words[i] = 0;
    for (size_t place = 0; place < 8; ++place) weights.words[i] |= (i + 3 * place) % 16 << 4 * place;
  }
  for (size_t i = 0; i < weights.scales.size(); ++i) {
    const auto scale = static_cast<uint8_t>(i * 256 / weights.scales.size());
    weights.scales[i] = on_host::holds_scale(format, scale) ? scale : 0;
  }
  return weights;
}

/// The largest error of the weights with each scale that the format holds, and NaN for the others.
std::vector<double> errors_by_scale(int format) {
  HostWeights weights = every_code_and_scale(format);
  const std::vector<float> operands = on_host::mma_operands(weights.pack(), 0);
  std::vector<double> errors(256, NAN);
  for (int scale = 0; scale < 256; ++scale) {
    if (!on_host::holds_scale(format, scale)) continue;
    const std::vector<double> wanted = decoded_channel(weights.expert(0), scale);
    errors[scale] = 0;
    for (int k = 0; k < 128; ++k) {
      const double error = std::abs(double{operands[scale * 128 + k]} * on_host::unfold(format) - wanted[k]);
      errors[scale] = std::isnan(error) ? INFINITY : std::max(errors[scale], error);
    }
  }
  return errors;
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

TEST(Formats, TheCpuReferenceDecodesAsTheCudaToolkitDoes) {
  for (const int format : {kInt4, kMxfp4, kNvfp4}) {
    HostWeights weights = format == kInt4 ? HostWeights(1, 256, 128, {}) : every_code_and_scale(format);
    const UnpackedWeights source = weights.source();
    for (int channel = 0; channel < 256; ++channel) {
      const std::vector<double> wanted = decoded_channel(weights.expert(0), channel);
      for (int k = 0; k < 128; ++k)
        ASSERT_EQ(on_host::reference_weight(format, source, channel * 128 + k), wanted[k]) << format;
    }
  }
}

TEST(Formats, EachFp4WeightReachesItsPlaceAndPaddingIsZero) {
  for (const int format : {kMxfp4, kNvfp4}) {
    HostWeights weights(3, 264, 160, {.format = format, .has_bias = true});
    const std::vector<float> operands = on_host::mma_operands(weights.pack(), 2);
    const HostExpert expert = weights.expert(2);
    for (int channel = 0; channel < 512; ++channel) {
      std::vector<double> wanted = channel < 264 ? decoded_channel(expert, channel) : std::vector<double>{};
      wanted.resize(256);
      for (int k = 0; k < 256; ++k)
        ASSERT_EQ(operands[channel * 256 + k] * on_host::unfold(format), wanted[k]) << channel;
    }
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
  const std::vector<Bf16> x = random_row(expert.k);
  const std::vector<float> wanted = activated(reference_rows(expert, x), expert.n, recipe);
  const std::vector<Bf16> row = weights.multiply(1, x);
  ASSERT_EQ(row.size(), wanted.size());
  EXPECT_LE(row_error(row, wanted), 0.51) << text_of(recipe);  // one rounding
}

TEST(Epilogue, EveryFormatBiasAndActivationMatchesTheReference) {
  for (const int format : {kInt4, kMxfp4, kNvfp4}) {
    for (const bool has_bias : {false, true}) {
      for (const Recipe& recipe : every_activation(format, has_bias)) {
        HostWeights weights(2, 272, 160, recipe);
        expect_right_row(weights, recipe);
      }
    }
  }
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
      const std::vector<Bf16> row = on_host::finish_row(weights.pack(), 0, sums);
      EXPECT_TRUE(std::isnan(from_bf16(row[recipe.gated ? 0 : lost]))) << text_of(recipe);
      EXPECT_FALSE(std::isnan(from_bf16(row[1]))) << text_of(recipe);
    }
  }
}

TEST(RowMap, EveryActivationMatchesTheReference) {
  std::vector<Bf16> row = random_row(80);
  row[0] = row[41] = to_bf16(-3e4F);
  row[2] = to_bf16(90);
  std::vector<float> values(row.size());
  std::ranges::transform(row, values.begin(), from_bf16);
  for (const Recipe& recipe : every_activation(kInt4, false)) {
    const std::vector<float> wanted = activated(values, 80, recipe);
    chord_row_args args{};
    args.width = static_cast<int>(wanted.size());
    args.silu_mul = recipe.gated ? 1 : 0;
    args.activation = recipe.activation;
    args.interleaved = recipe.interleaved ? 1 : 0;
    const std::vector<Bf16> out =
        on_host::map_row(args, is_plain(recipe.activation) && !recipe.interleaved, row);
    for (size_t i = 0; i < out.size(); ++i)
      EXPECT_NEAR(from_bf16(out[i]), wanted[i], std::abs(wanted[i]) / 255 + 1e-20) << text_of(recipe);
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
