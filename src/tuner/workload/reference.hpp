// The CPU reference.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "workload/recipe.hpp"

namespace chord {

using Bf16 = uint16_t;

Bf16 to_bf16(float value);
float from_bf16(Bf16 value);

/// One expert as a checkpoint holds it.
struct HostExpert {
  int n = 0;
  int k = 0;
  std::vector<uint32_t> words;   // [n, k / 8], low nibble first
  std::vector<uint16_t> scales;  // [n, k / group]: the bits of each, in the format's own type
  Recipe recipe{};
  std::vector<float> global_scale{};  // [n], if the format has one
  std::vector<float> bias{};          // [n], if the recipe has one
};

/// One channel's weights, with the global scale left out.
std::vector<double> decoded_channel(const HostExpert& expert, int64_t channel);

/// x is [rows, k]. The result is [rows, n] before any activation, summed in FP64 and not rounded to BF16.
std::vector<float> reference_rows(const HostExpert& expert, std::span<const Bf16> x);

/// Rows of `n` values through the recipe's activation. A gate halves them.
std::vector<float> activated(std::span<const float> rows, int n, const Recipe& recipe);

/// One token through one expert of a layer, with the activations and the result rounded to BF16.
std::vector<Bf16> reference_route(const HostExpert& gate_up, const HostExpert& down, std::span<const Bf16> x);

/// The largest element_error() of a row, with its RMS taken `slack` times.
float row_error(std::span<const Bf16> row, std::span<const float> reference, float slack = 1);

}  // namespace chord
