#include "served/shapes.hpp"

#include <algorithm>

#include "served/activation.hpp"
#include "served/kernel_sets.hpp"

namespace chord {

int checked_routes(int64_t tokens, int top_k) {
  check_range(top_k, 1, CHORD_MAX_TOP_K, "top_k");
  check_range(tokens, 0, CHORD_MAX_ROWS / top_k, "tokens");
  return static_cast<int>(tokens * top_k);
}

// The kernel holds where each row starts in 31 bits, counted in 16-byte chunks.
void check_matrix(int64_t rows, int columns, const char* name) {
  constexpr int64_t kMaxBytes = (int64_t{1} << 35) - 1;
  if (const int64_t bytes = 2 * rows * columns; bytes > kMaxBytes)
    refuse("the size of {} in bytes is {}, but must be from 0 to {}", name, bytes, kMaxBytes);
}

void check_layer(int experts, int hidden, int width, int top_k, int64_t tokens) {
  check_range(experts, 1, CHORD_MAX_EXPERTS, "experts");
  check_multiple(hidden, packed::kGroupK, CHORD_MAX_DIMENSION, "hidden");
  check_multiple(width, packed::kGroupK, CHORD_MAX_DIMENSION / 2, "width");
  check_matrix(checked_routes(tokens, top_k), std::max(hidden, 2 * width), "the routes' outputs");
}

void check_row_length(int format, int k) {
  const FormatInfo& info = kFormats.at(format);
  if (info.reorders_rows && k % packed::kStepK != 0)
    refuse("k is {}, but INT4 with FP8 rows needs a multiple of {}: use BF16 rows", k, packed::kStepK);
  if (info.rows == RowType::kFp8 && k > info.max_fp8_k)
    refuse("k is {}, but FP8 rows may have at most {} values: use BF16 rows", k, info.max_fp8_k);
}

Problem problem_of(chord_layout layout, const chord_packed& weights) {
  check_shape(weights.experts, weights.n, weights.k);
  check_range(weights.format, 0, kFormatCount - 1, "format");
  return {layout, weights.experts, weights.n, weights.k, static_cast<int>(weights.format)};
}

int64_t packed_bytes(const chord_packed& weights) { return weights.experts * slice_of(weights).bytes; }

void check_weights(const chord_packed& weights) {
  check_row_length(problem_of(CHORD_LAYOUT_INDEXED, weights).format, weights.k);
  if (weights.gated != 0) check_multiple(weights.n, 16, CHORD_MAX_DIMENSION, "n of gated weights");
  check_activation(weights.activation, weights.gated != 0);
  kernel_set_for(weights);
  if (const auto needed = static_cast<size_t>(packed_bytes(weights)); weights.bytes < needed) {
    refuse("weights.bytes is {}, but {} experts of {} x {} take {}", weights.bytes, weights.experts,
           weights.n, weights.k, needed);
  }
}

void check_takes_row_scales(const chord_packed& weights, const float* x_scale) {
  if (x_scale != nullptr && row_type(weights) != RowType::kFp8)
    refuse("x_scale is for FP8 rows, but these weights are packed for {}", name_of(row_type(weights)));
}

void check_row_order(const chord_packed& weights, int64_t x_reordered) {
  check_range(weights.format, 0, kFormatCount - 1, "format");
  if (reorders_rows(weights) && x_reordered == 0)
    refuse(
        "these weights take reordered rows: make them with chord_quantize_args.reorders, and set "
        "x_reordered");
  if (!reorders_rows(weights) && x_reordered != 0)
    refuse("x_reordered is set, but these weights take rows in their own order");
}

void check_mask(int64_t rows, int max_m) {
  if (max_m < 1 || rows % max_m != 0) refuse("max_m is {}, which does not divide the {} rows", max_m, rows);
}

}  // namespace chord
