// Weights on the GPU, both as a checkpoint holds them and packed.
#pragma once

#include "api/error.hpp"
#include "gpu/buffer.hpp"
#include "workload/reference.hpp"

namespace chord {

class DeviceWeights {
 public:
  DeviceWeights(int experts, int n, int k, uint64_t seed);

  /// New values, packed in place.
  void randomise(uint64_t seed);

  /// After a change to `words` or `scales`.
  void pack();

  [[nodiscard]] const chord_weights& packed() const { return view_; }
  [[nodiscard]] HostExpert download(int expert) const;

  DeviceBuffer words;
  DeviceBuffer scales;
  DeviceBuffer packed_bytes;

 private:
  chord_weights view_;
};

}  // namespace chord
