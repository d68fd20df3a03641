// A checkpoint in the host's memory, which the kernels' own code packs and multiplies on the CPU.
#pragma once

#include <vector>

#include "reference/reference.hpp"

namespace chord {

class HostWeights {
 public:
  /// With random values.
  HostWeights(int experts, int n, int k, const Recipe& recipe);

  const chord_packed& pack();
  UnpackedWeights source();
  [[nodiscard]] HostExpert expert(int index) const;

  /// After pack(): the weights that the MMAs multiply by, as [packed channels][padded k].
  [[nodiscard]] std::vector<std::vector<double>> as_multiplied(int index) const;

  /// After pack(): one row through the MMAs, as plain sums, and then through the epilogue.
  [[nodiscard]] std::vector<Bits16> multiply(int index, const std::vector<Bits16>& x) const;

  /// The same before the epilogue.
  [[nodiscard]] std::vector<float> sums(int index, const std::vector<Bits16>& x) const;

  std::vector<uint32_t> words;
  std::vector<uint16_t> scales;
  std::vector<float> global_scale;
  std::vector<float> bias;
  std::vector<uint8_t> zeros;

 private:
  Recipe recipe_;
  chord_packed view_;
  std::vector<uint8_t> scale_bytes_;
  std::vector<uint8_t> memory_;
};

/// Channel c has `scales[c]`, or 0 if packing would refuse that. Each of a word's eight places has every
/// code.
HostWeights with_every_code(int format, const std::vector<uint16_t>& scales);

}  // namespace chord
