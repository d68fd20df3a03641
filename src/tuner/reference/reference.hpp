// The CPU reference.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "reference/tolerance.hpp"

namespace chord {

/// A BF16 or an FP16 number.
using Bits16 = uint16_t;

Bits16 to_bits(float value, RowType type = RowType::kBf16);
float from_bits(Bits16 value, RowType type = RowType::kBf16);

/// The nearest value of E4M3 once the row's largest is scaled to 448, for each of a row's.
std::vector<float> through_fp8(std::span<const float> row);

/// One expert as a checkpoint holds it.
struct HostExpert {
  int n = 0;
  int k = 0;
  std::vector<uint32_t> words;   // [n, k / 8], low nibble first
  std::vector<uint16_t> scales;  // [n, k / group]: the bits of each, in the format's own type
  Recipe recipe{};
  std::vector<float> global_scale{};  // [n], if the format has one
  std::vector<float> bias{};          // [n], if the recipe has one
  std::vector<uint8_t> zeros{};       // as the scales, if the format has them
};

/// One channel's weights, with the global scale left out.
std::vector<double> decoded_channel(const HostExpert& expert, int64_t channel);

/// x is [rows, k]. The result is [rows, n] before any activation, summed in FP64 and not rounded.
std::vector<float> reference_rows(const HostExpert& expert, std::span<const Bits16> x);

/// One row times 16-bit weights of [n, row.size()], summed in FP64.
std::vector<float> reference_dense(std::span<const Bits16> weights, std::span<const Bits16> row,
                                   RowType type);

/// Rows of `n` values through the recipe's activation. A gate halves them.
std::vector<float> activated(std::span<const float> rows, int n, const Recipe& recipe);

/// One token through one expert of a layer, with the activations and the result rounded as the layer does.
std::vector<Bits16> reference_route(const HostExpert& gate_up, const HostExpert& down,
                                    std::span<const Bits16> x);

/// The largest Tolerance::error() of a row.
float row_error(std::span<const Bits16> row, std::span<const float> reference, Tolerance tolerance = {});

}  // namespace chord
