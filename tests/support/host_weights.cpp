#include "support/host_weights.hpp"

#include <algorithm>
#include <random>

#include "served/shapes.hpp"
#include "support/on_host.hpp"

namespace chord {

HostWeights::HostWeights(int experts, int n, int k, const Recipe& recipe)
    : recipe_(recipe), view_(recipe.packed(experts, n, k)) {
  std::mt19937 random(1);
  const auto filled = [&]<class T>(std::vector<T>& values, size_t count, auto draw) {
    values.resize(count);
    std::ranges::generate(values, [&] { return static_cast<T>(draw(random)); });
  };
  using Integers = std::uniform_int_distribution<uint32_t>;
  const size_t channels = static_cast<size_t>(experts) * n;
  const Coding coding = recipe.coding();
  filled(words, channels * k / 8, Integers());
  const std::array usual{Integers(to_bits(0x1p-7F, coding.type), to_bits(0x1p-5F, coding.type)),
                         Integers(120, 123), Integers(0x60, 0x7e)};
  filled(scales, channels * k / coding.group_size, usual.at(static_cast<int>(coding.kind)));
  if (recipe.format == kNvfp4) filled(global_scale, channels, std::uniform_real_distribution(1e-4, 2e-4));
  if (recipe.has_bias) filled(bias, channels, std::normal_distribution());
  if (kFormats.at(recipe.format).has_zeros) filled(zeros, scales.size(), Integers(0, 15));
}

const chord_packed& HostWeights::pack() {
  memory_.assign(packed_bytes(view_), 0xff);
  view_.data = memory_.data();
  on_host::pack(view_, source());
  return view_;
}

UnpackedWeights HostWeights::source() {
  scale_bytes_.assign(scales.begin(), scales.end());
  return {reinterpret_cast<const uint8_t*>(words.data()),
          kFormats.at(recipe_.format).scale_bytes() == 2 ? static_cast<const void*>(scales.data())
                                                         : scale_bytes_.data(),
          true,
          view_.experts,
          view_.n,
          view_.k,
          static_cast<int>(8 * words.size() / scales.size()),
          recipe_.gated,
          recipe_.interleaved,
          bias.data(),
          global_scale.data(),
          std::ssize(global_scale) > view_.experts,
          zeros.data()};
}

HostExpert HostWeights::expert(int index) const {
  const auto part = [&]<class T>(const std::vector<T>& all) {
    const auto count = std::ssize(all) / view_.experts;
    return std::vector<T>(all.begin() + index * count, all.begin() + (index + 1) * count);
  };
  HostExpert host{view_.n,    view_.k,    part(words), part(scales), recipe_, part(global_scale),
                  part(bias), part(zeros)};
  if (host.global_scale.size() == 1) host.global_scale.resize(view_.n, host.global_scale[0]);
  return host;
}

std::vector<std::vector<double>> HostWeights::as_multiplied(int index) const {
  const std::vector<float> operands = on_host::mma_operands(view_, index);
  const int k = round_up(view_.k, packed::kStepK);
  std::vector<std::vector<double>> channels(operands.size() / k);
  for (int channel = 0; channel < std::ssize(channels); ++channel) {
    const double factor = on_host::unfold(view_, index, channel);
    for (int i = 0; i < k; ++i) channels[channel].push_back(factor * operands[channel * k + i]);
  }
  return channels;
}

std::vector<float> HostWeights::sums(int index, const std::vector<Bits16>& x) const {
  const std::vector<float> weights = on_host::mma_operands(view_, index);
  const size_t k = round_up(view_.k, packed::kStepK);
  const RowType type = recipe_.coding().type;
  std::vector<float> sums(weights.size() / k);
  for (size_t i = 0; i < weights.size(); ++i)
    sums[i / k] += weights[i] * (i % k < x.size() ? from_bits(x[i % k], type) : 0);
  return sums;
}

std::vector<Bits16> HostWeights::multiply(int index, const std::vector<Bits16>& x) const {
  return on_host::finish_row(view_, index, sums(index, x));
}

HostWeights with_every_code(int format, const std::vector<uint16_t>& scales) {
  HostWeights weights(1, static_cast<int>(scales.size()), packed::kStepK, {format});
  for (size_t i = 0; i < weights.words.size(); ++i) {
    weights.words[i] = 0;
    for (size_t place = 0; place < 8; ++place) weights.words[i] |= (i + 3 * place) % 16 << 4 * place;
  }
  for (size_t i = 0; i < weights.scales.size(); ++i) {
    const uint16_t scale = scales[i * scales.size() / weights.scales.size()];
    weights.scales[i] = on_host::holds_scale(format, scale) ? scale : 0;
  }
  return weights;
}

}  // namespace chord
