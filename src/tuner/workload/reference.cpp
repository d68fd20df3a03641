#include "workload/reference.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <array>

#include "workload/formulas.hpp"
#include "workload/tolerance.hpp"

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

CodeValues values_of_codes(int format, uint16_t scale) {
  if (format == kMxfp4) return e2m1_times(std::ldexp(1.0, scale - 127));
  if (format == kNvfp4) return e2m1_times(e4m3(scale));
  CodeValues values{};
  for (int code = 0; code < 16; ++code)
    values.at(code) = from_bf16(to_bf16(static_cast<float>(code - 8) * from_bf16(scale)));
  return values;
}

}  // namespace

Bf16 to_bf16(float value) { return Eigen::numext::bit_cast<Bf16>(Eigen::bfloat16(value)); }
float from_bf16(Bf16 value) { return Eigen::numext::bit_cast<Eigen::bfloat16>(value); }

std::vector<double> decoded_channel(const HostExpert& expert, int64_t channel) {
  const int group = expert.recipe.group_size();
  std::vector<double> weights(expert.k);
  for (int first = 0; first < expert.k; first += group) {
    const CodeValues values =
        values_of_codes(expert.recipe.format, expert.scales[(channel * expert.k + first) / group]);
    for (int k = first; k < first + group; ++k)
      weights[k] = values.at(expert.words[(channel * expert.k + k) / 8] >> k % 8 * 4 & 15);
  }
  return weights;
}

std::vector<float> reference_rows(const HostExpert& expert, std::span<const Bf16> x) {
  Matrix input(std::ssize(x) / expert.k, expert.k);
  std::ranges::transform(x, input.data(), from_bf16);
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

std::vector<Bf16> reference_route(const HostExpert& gate_up, const HostExpert& down,
                                  std::span<const Bf16> x) {
  const auto rounded = [](const std::vector<float>& values) {
    std::vector<Bf16> bits(values.size());
    std::ranges::transform(values, bits.begin(), to_bf16);
    return bits;
  };
  return rounded(
      reference_rows(down, rounded(activated(reference_rows(gate_up, x), gate_up.n, gate_up.recipe))));
}

float row_error(std::span<const Bf16> row, std::span<const float> reference, float slack) {
  double squares = 0;
  for (const double value : reference) squares += std::isfinite(value) ? value * value : 0;
  const auto rms = slack * static_cast<float>(std::sqrt(squares / static_cast<double>(reference.size())));
  float worst = 0;
  for (size_t i = 0; i < row.size(); ++i)
    worst = std::max(worst, element_error(from_bf16(row[i]), reference[i], rms));
  return worst;
}

}  // namespace chord
