// Weights on the GPU, both as a checkpoint holds them and packed.
#pragma once

#include <deque>
#include <memory>

#include "base/error.hpp"
#include "gpu/buffer.hpp"
#include "workload/reference.hpp"

namespace chord {

class DeviceWeights {
 public:
  DeviceWeights(int experts, int n, int k, uint64_t seed, bool gated = false);

  /// New values, packed in place.
  void randomise(uint64_t seed);

  /// After a change to `words` or `scales`.
  void pack();

  [[nodiscard]] const chord_weights& packed() const { return view_; }
  [[nodiscard]] int columns() const;  // of a GEMM's output
  [[nodiscard]] HostExpert download(int expert) const;

  DeviceBuffer words;
  DeviceBuffer scales;
  DeviceBuffer packed_bytes;

 private:
  chord_weights view_;
};

/// Keeps the last few shapes' weights, which take far longer to make than to time.
class WeightCache {
 public:
  std::shared_ptr<const DeviceWeights> get(int experts, int n, int k, bool gated);

 private:
  std::deque<std::shared_ptr<const DeviceWeights>> recent_;
};

}  // namespace chord
