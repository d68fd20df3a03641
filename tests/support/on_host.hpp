// The kernels' own code for packing, dequantising and activating, run on the CPU one thread at a time.
#pragma once

#include <cstdint>
#include <vector>

#include "chord/chord.h"
#include "device/layer/kernels.hpp"
#include "device/rows/quantize_rows.hpp"
#include "formats/layout.hpp"

namespace chord::on_host {

/// Into `weights.data`.
void pack(const chord_packed& weights, const UnpackedWeights& source);

bool holds_scale(int format, uint16_t scale);

int rounded_groups(int format, const UnpackedWeights& source, int64_t row);

/// As the expert's first brick says.
bool needs_full_band(const chord_packed& weights, int expert);

/// An expert as the MMAs get it, times a power of two. It is [packed channels, padded k].
std::vector<float> mma_operands(const chord_packed& weights, int expert);

/// What turns a sum of a packed channel's operands into its value, but for a global scale.
float unfold(const chord_packed& weights, int expert, int channel);

/// The general epilogue on one row's sums, which are in the order of the packed channels.
std::vector<uint16_t> finish_row(const chord_packed& weights, int expert, const std::vector<float>& sums);

/// One row through the row map.
std::vector<uint16_t> map_row(const chord_row_args& args, bool is_plain, const std::vector<uint16_t>& row);

/// One row's activations, from its sums in the packed order and an adapter's products.
std::vector<uint16_t> adapt_row(const AdaptParams& p, const std::vector<uint16_t>& sums,
                                const std::vector<uint16_t>& added);

/// Every row, with no mask.
void quantize(const QuantizeParams& p, bool reorders = false);

float fp8_value(uint8_t code);

/// As the GPU reference decodes it.
float reference_weight(int format, const UnpackedWeights& source, int64_t index);

}  // namespace chord::on_host
