#include "gpu/weights.hpp"

#include "served/shapes.hpp"

namespace chord {

DeviceWeights::DeviceWeights(int experts, int n, int k, uint64_t seed, const Recipe& recipe, Codes codes)
    : recipe_(recipe), codes_(codes), view_(recipe.packed(experts, n, k)) {
  check(chord_packed_size(&view_, &view_.bytes));
  const FormatInfo& format = kFormats.at(recipe.format);
  const size_t channels = static_cast<size_t>(experts) * n;
  words = DeviceBuffer(channels * k / 2);
  scales = DeviceBuffer(channels * k / recipe.group_size() * format.scale_bytes());
  if (format.has_zeros) zeros = DeviceBuffer(channels * k / recipe.group_size());
  if (format.has_global_scale) global_scale = DeviceBuffer(channels * sizeof(float));
  if (recipe.has_bias) bias = DeviceBuffer(channels * sizeof(float));
  packed_bytes = DeviceBuffer(view_.bytes);
  view_.data = packed_bytes.data();
  randomise(seed);
}

void DeviceWeights::randomise(uint64_t seed) {
  fill_weights(arrays(), recipe_, view_, seed, codes_);
  pack();
}

void DeviceWeights::pack() {
  const chord_source from = source();
  check(chord_pack(&view_, &from, nullptr));
}

CheckpointArrays DeviceWeights::arrays() const {
  return {words.data<uint32_t>(), scales.data(), global_scale.data<float>(), bias.data<float>(),
          zeros.data<uint8_t>()};
}

chord_source DeviceWeights::source() const {
  return {.size = sizeof(chord_source),
          .codes = words.data(),
          .scales = scales.data(),
          .group_size = recipe_.group_size(),
          .in_words = 1,
          .bias = bias.data<float>(),
          .global_scale = global_scale.data<float>(),
          .global_scale_per_channel = 1,
          .interleaved = recipe_.interleaved ? 1 : 0,
          .zeros = zeros.data<uint8_t>(),
          .rounded_groups = nullptr};
}

int DeviceWeights::columns() const { return output_columns(view_); }

HostExpert DeviceWeights::download(int expert) const {
  const auto part = [&]<class T>(const DeviceBuffer& buffer, T /*type*/) {
    const size_t count = buffer.bytes() / sizeof(T) / view_.experts;
    return count == 0 ? std::vector<T>{} : buffer.download<T>(expert * count, count);
  };
  HostExpert host{view_.n,
                  view_.k,
                  part(words, uint32_t{}),
                  {},
                  recipe_,
                  part(global_scale, 0.0F),
                  part(bias, 0.0F),
                  part(zeros, uint8_t{})};
  if (kFormats.at(recipe_.format).scale_bytes() == 1) {
    const std::vector<uint8_t> bytes = part(scales, uint8_t{});
    host.scales.assign(bytes.begin(), bytes.end());
  } else {
    host.scales = part(scales, uint16_t{});
  }
  return host;
}

std::shared_ptr<const DeviceWeights> WeightCache::get(int experts, int n, int k, const Recipe& recipe) {
  constexpr size_t kKept = 3;  // a layer's two, and gate_up's without the activation
  constexpr uint64_t kSeed = 11;
  for (const auto& weights : recent_) {
    const chord_packed& w = weights->packed();
    if (w.experts == experts && w.n == n && w.k == k && weights->recipe().key() == recipe.key())
      return weights;
  }
  if (recent_.size() == kKept) recent_.pop_front();
  return recent_.emplace_back(std::make_shared<DeviceWeights>(experts, n, k, kSeed, recipe, Codes::kUsual));
}

}  // namespace chord
