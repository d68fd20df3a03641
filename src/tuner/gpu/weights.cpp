#include "gpu/weights.hpp"

#include "api/arguments.hpp"
#include "api/frozen.hpp"
#include "formats/layout.hpp"
#include "gpu/kernels.hpp"

namespace chord {

DeviceWeights::DeviceWeights(int experts, int n, int k, uint64_t seed, bool gated)
    : view_{nullptr, 0, experts, n, k, gated ? 1 : 0} {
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

int DeviceWeights::columns() const { return output_columns(upgraded(view_)); }

HostExpert DeviceWeights::download(int expert) const {
  const size_t count = static_cast<size_t>(view_.n) * view_.k;
  return {view_.n, view_.k, words.download<uint32_t>(expert * count / 8, count / 8),
          scales.download<Bf16>(expert * count / packed::kGroupK, count / packed::kGroupK)};
}

std::shared_ptr<const DeviceWeights> WeightCache::get(int experts, int n, int k, bool gated) {
  constexpr size_t kKept = 3;  // a layer's two, and gate_up's without the gating
  constexpr uint64_t kSeed = 11;
  for (const auto& weights : recent_) {
    const chord_weights& w = weights->packed();
    if (w.experts == experts && w.n == n && w.k == k && (w.gated != 0) == gated) return weights;
  }
  if (recent_.size() == kKept) recent_.pop_front();
  return recent_.emplace_back(std::make_shared<DeviceWeights>(experts, n, k, kSeed, gated));
}

}  // namespace chord
