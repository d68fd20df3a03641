#include "workload/reference.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <array>

#include "workload/tolerance.hpp"

namespace chord {
namespace {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

void dequantise_channel(const HostExpert& expert, int64_t channel, Eigen::VectorXd& weights) {
  for (int first = 0; first < expert.k; first += packed::kGroupK) {
    const float scale = from_bf16(expert.scales[(channel * expert.k + first) / packed::kGroupK]);
    std::array<float, 16> values{};
    for (int code = 0; code < 16; ++code) {
      values.at(code) = from_bf16(to_bf16(static_cast<float>(code - 8) * scale));
    }
    for (int k = first; k < first + packed::kGroupK; ++k) {
      weights[k] = values.at(expert.words[(channel * expert.k + k) / 8] >> k % 8 * 4 & 15);
    }
  }
}

}  // namespace

Bf16 to_bf16(float value) { return Eigen::numext::bit_cast<Bf16>(Eigen::bfloat16(value)); }
float from_bf16(Bf16 value) { return Eigen::numext::bit_cast<Eigen::bfloat16>(value); }

std::vector<float> reference_rows(const HostExpert& expert, std::span<const Bf16> x) {
  Matrix input(std::ssize(x) / expert.k, expert.k);
  std::ranges::transform(x, input.data(), from_bf16);
  Matrix output(input.rows(), expert.n);
  Eigen::VectorXd weights(expert.k);
  for (int channel = 0; channel < expert.n; ++channel) {
    dequantise_channel(expert, channel, weights);
    output.col(channel).noalias() = input * weights;
  }
  return {output.data(), output.data() + output.size()};
}

std::vector<float> activated(std::span<const float> rows, int n) {
  std::vector<float> values(rows.size() / 2);
  const size_t width = n / 2;
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t gate = i / width * n + i % width;
    values[i] = rows[gate] / (1 + std::exp(-rows[gate])) * rows[gate + width];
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
  return rounded(reference_rows(down, rounded(activated(reference_rows(gate_up, x), gate_up.n))));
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
