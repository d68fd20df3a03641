#include "reference/reference.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <cfloat>

#include "reference/formulas.hpp"

namespace chord {
namespace {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

using CodeValues = std::array<double, 16>;

CodeValues e2m1_times(double scale) {
  constexpr std::array kSizes{0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0};
  CodeValues values{};
  for (size_t code = 0; code < 16; ++code)
    values.at(code) = (code < 8 ? scale : -scale) * kSizes.at(code % 8);
  return values;
}

double e4m3(int bits) {
  const int exponent = bits >> 3 & 15;
  const int mantissa = bits & 7;
  const double size = exponent == 0 ? std::ldexp(mantissa, -9) : std::ldexp(8 + mantissa, exponent - 10);
  return bits < 128 ? size : -size;
}

/// Significant ones, as E4M3's normal numbers have.
double in_four_bits(double value) {
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return std::ldexp(std::nearbyint(16 * fraction), exponent - 4);
}

CodeValues values_of_codes(const Coding& coding, uint16_t scale, int zero) {
  if (coding.kind == Coding::Kind::kE8m0Scales) return e2m1_times(std::ldexp(1.0, scale - 127));
  if (coding.kind == Coding::Kind::kE4m3Scales) return e2m1_times(e4m3(scale));
  CodeValues values{};
  for (int code = 0; code < 16; ++code) {
    const float value = static_cast<float>(code - zero) * from_bits(scale, coding.type);
    values.at(code) =
        coding.in_e4m3 ? in_four_bits(value) : from_bits(to_bits(value, coding.type), coding.type);
  }
  return values;
}

}  // namespace

Bits16 to_bits(float value, RowType type) {
  using Eigen::numext::bit_cast;
  return type == RowType::kFp16 ? bit_cast<Bits16>(Eigen::half(value))
                                : bit_cast<Bits16>(Eigen::bfloat16(value));
}

float from_bits(Bits16 value, RowType type) {
  if (type == RowType::kFp16) return Eigen::numext::bit_cast<Eigen::half>(value);
  return Eigen::numext::bit_cast<Eigen::bfloat16>(value);
}

std::vector<float> through_fp8(std::span<const float> row) {
  const auto size = [](float value) { return std::fabs(value); };
  const float scale = std::max(size(std::ranges::max(row, {}, size)) / 448, FLT_MIN);
  std::vector<float> rounded(row.size());
  std::ranges::transform(row, rounded.begin(), [&](float value) {
    const float step = std::ldexp(1.0F, std::clamp(std::ilogb(value / scale), -6, 8) - 3);
    return std::nearbyint(value / scale / step) * step * scale;
  });
  return rounded;
}

std::vector<double> decoded_channel(const HostExpert& expert, int64_t channel) {
  const Coding coding = expert.recipe.coding();
  const int group = coding.group_size;
  std::vector<double> weights(expert.k);
  for (int first = 0; first < expert.k; first += group) {
    const int64_t index = (channel * expert.k + first) / group;
    const CodeValues values =
        values_of_codes(coding, expert.scales[index], expert.zeros.empty() ? 8 : expert.zeros[index]);
    for (int k = first; k < first + group; ++k)
      weights[k] = values.at(expert.words[(channel * expert.k + k) / 8] >> k % 8 * 4 & 15);
  }
  return weights;
}

std::vector<float> reference_rows(const HostExpert& expert, std::span<const Bits16> x) {
  Matrix input(std::ssize(x) / expert.k, expert.k);
  std::ranges::transform(x, input.data(),
                         [type = expert.recipe.coding().type](Bits16 bits) { return from_bits(bits, type); });
  Matrix output(input.rows(), expert.n);
  for (int channel = 0; channel < expert.n; ++channel) {
    const std::vector<double> weights = decoded_channel(expert, channel);
    auto sums = output.col(channel);
    sums.noalias() = input * Eigen::VectorXd::Map(weights.data(), expert.k);
    if (!expert.global_scale.empty()) sums *= expert.global_scale[channel];
    if (!expert.bias.empty()) sums.array() += expert.bias[channel];
  }
  return {output.data(), output.data() + output.size()};
}

std::vector<float> reference_dense(std::span<const Bits16> weights, std::span<const Bits16> row,
                                   RowType type) {
  std::vector<float> sums;
  for (size_t first = 0; first < weights.size(); first += row.size()) {
    double sum = 0;
    for (size_t i = 0; i < row.size(); ++i)
      sum += double{from_bits(weights[first + i], type)} * from_bits(row[i], type);
    sums.push_back(static_cast<float>(sum));
  }
  return sums;
}

std::vector<float> activated(std::span<const float> rows, int n, const Recipe& recipe) {
  const size_t columns = recipe.gated ? n / 2 : n;
  std::vector<float> values(rows.size() / n * columns);
  for (size_t i = 0; i < values.size(); ++i) {
    const auto [gate, up] = sources_of(static_cast<int>(i % columns), n, recipe);
    const std::span row = rows.subspan(i / columns * n, n);
    values[i] = static_cast<float>(activation_of<double>(recipe, row[gate], row[up]));
  }
  return values;
}

std::vector<Bits16> reference_route(const HostExpert& gate_up, const HostExpert& down,
                                    std::span<const Bits16> x) {
  const RowType type = down.recipe.coding().type;
  const auto rounded = [&](const std::vector<float>& values) {
    std::vector<Bits16> bits(values.size());
    std::ranges::transform(values, bits.begin(), [&](float value) { return to_bits(value, type); });
    return bits;
  };
  const auto multiplied = [&](const HostExpert& expert, std::span<const Bits16> row) {
    if (!expert.recipe.has_fp8_rows()) return reference_rows(expert, row);
    std::vector<float> values(row.size());
    std::ranges::transform(row, values.begin(), [&](Bits16 bits) { return from_bits(bits, type); });
    return reference_rows(expert, rounded(through_fp8(values)));
  };
  return rounded(multiplied(down, rounded(activated(multiplied(gate_up, x), gate_up.n, gate_up.recipe))));
}

float row_error(std::span<const Bits16> row, std::span<const float> reference, Tolerance tolerance) {
  double squares = 0;
  for (const double value : reference) squares += std::isfinite(value) ? value * value : 0;
  const auto rms = static_cast<float>(std::sqrt(squares / static_cast<double>(reference.size())));
  float worst = 0;
  for (size_t i = 0; i < row.size(); ++i)
    worst = std::max(worst, tolerance.error(from_bits(row[i], tolerance.type), reference[i], rms));
  return worst;
}

}  // namespace chord
