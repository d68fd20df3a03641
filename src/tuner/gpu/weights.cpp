#include "gpu/weights.hpp"

#include "gpu/kernels.hpp"
#include "packing/layout.hpp"

namespace chord {

DeviceWeights::DeviceWeights(int experts, int n, int k, uint64_t seed) : view_{nullptr, 0, experts, n, k} {
  check(chord_packed_bytes(experts, n, k, &view_.bytes));
  const size_t count = static_cast<size_t>(experts) * n * k;
  words = DeviceBuffer(count / 2);
  scales = DeviceBuffer(count / packed::kGroupK * sizeof(Bf16));
  packed_bytes = DeviceBuffer(view_.bytes);
  view_.data = packed_bytes.data();
  randomise(seed);
}

void DeviceWeights::randomise(uint64_t seed) {
  fill_weights(words.data<uint32_t>(), scales.data<Bf16>(), words.bytes() * 2, seed);
  pack();
}

void DeviceWeights::pack() {
  check(chord_pack_words(&view_, words.data<int32_t>(), scales.data(), packed::kGroupK, nullptr));
}

HostExpert DeviceWeights::download(int expert) const {
  const size_t count = static_cast<size_t>(view_.n) * view_.k;
  return {view_.n, view_.k, words.download<uint32_t>(expert * count / 8, count / 8),
          scales.download<Bf16>(expert * count / packed::kGroupK, count / packed::kGroupK)};
}

}  // namespace chord
