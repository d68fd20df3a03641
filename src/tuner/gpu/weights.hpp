// Weights on the GPU, both as a checkpoint holds them and packed.
#pragma once

#include <deque>
#include <memory>

#include "base/error.hpp"
#include "gpu/buffer.hpp"
#include "gpu/kernels.hpp"
#include "reference/reference.hpp"

namespace chord {

class DeviceWeights {
 public:
  DeviceWeights(int experts, int n, int k, uint64_t seed, const Recipe& recipe = {},
                Codes codes = Codes::kBothKinds);

  /// New values, packed in place.
  void randomise(uint64_t seed);

  /// After a change to the checkpoint's buffers.
  void pack();

  [[nodiscard]] const chord_packed& packed() const { return view_; }
  [[nodiscard]] const Recipe& recipe() const { return recipe_; }
  [[nodiscard]] CheckpointArrays arrays() const;
  [[nodiscard]] chord_source source() const;
  [[nodiscard]] int columns() const;  // of a GEMM's output
  [[nodiscard]] HostExpert download(int expert) const;

  DeviceBuffer words;
  DeviceBuffer scales;
  DeviceBuffer global_scale;  // these two have a value for each channel, or are empty
  DeviceBuffer bias;
  DeviceBuffer zeros;  // one for each scale, or empty
  DeviceBuffer packed_bytes;

 private:
  Recipe recipe_;
  Codes codes_;
  chord_packed view_;
};

/// Keeps the last few shapes' weights, which take far longer to make than to time.
class WeightCache {
 public:
  std::shared_ptr<const DeviceWeights> get(int experts, int n, int k, const Recipe& recipe);

 private:
  std::deque<std::shared_ptr<const DeviceWeights>> recent_;
};

}  // namespace chord
