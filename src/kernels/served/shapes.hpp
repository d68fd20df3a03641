// The shapes and sizes that chord takes. Each check throws an Error that names the argument.
#pragma once

#include <cstdint>

#include "base/checks.hpp"
#include "resolver/problem.hpp"
#include "served/weights.hpp"

namespace chord {

/// tokens * top_k, if both are within the limits.
int checked_routes(int64_t tokens, int top_k);

/// Whether the kernel can address a BF16 matrix of this size.
void check_matrix(int64_t rows, int columns, const char* name);

/// Every limit that a layer of this shape can meet in calls of up to `tokens`.
void check_layer(int experts, int hidden, int width, int top_k, int64_t tokens);

/// A hint is never wrong, only unhelpful.
constexpr int64_t hint_or(int64_t hint, int64_t most) { return hint > 0 && hint < most ? hint : most; }

/// Checks the shape and the format.
Problem problem_of(chord_layout layout, const chord_packed& weights);

/// The bytes of packed weights of this shape.
int64_t packed_bytes(const chord_packed& weights);

/// Promotion keeps FP8 sums right only up to some length, and rows are reordered in whole steps.
void check_row_length(int format, int k);

/// The shape, the activation, the size of the buffer, and that this build has their kernels.
void check_weights(const chord_packed& weights);

/// Of the rows that a GEMM multiplies.
void check_row_order(const chord_packed& weights, int64_t x_reordered);

/// Only FP8 rows have scales.
void check_takes_row_scales(const chord_packed& weights, const float* x_scale);

/// `rows` are whole experts of `max_m` rows.
void check_mask(int64_t rows, int max_m);

}  // namespace chord
