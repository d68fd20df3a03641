// Checks of the caller's arguments. Each throws an Error that names the argument.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "api/weight_params.hpp"
#include "base/checks.hpp"
#include "resolver/problem.hpp"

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

/// What the resolver needs of a context.
chord_options options_of(const chord_context& context, const chord_schedule* schedule);

/// From the context's `allocate`.
void* borrow(const chord_context& context, size_t bytes);

/// The bytes of packed weights of this shape.
int64_t packed_bytes(const chord_packed& weights);

/// Promotion keeps FP8 sums right only up to some length.
void check_sums_hold(int format, int k);

/// The shape, the activation, the size of the buffer, and that this build has their kernels.
void check_weights(const chord_packed& weights);

/// Only FP8 rows have scales.
void check_takes_row_scales(const chord_packed& weights, const float* x_scale);

/// `rows` are whole experts of `max_m` rows.
void check_mask(int64_t rows, int max_m);

struct Buffer {
  const void* pointer;
  int alignment;
  const char* name;
  int64_t bytes;  // that the call may touch
  bool may_be_null = false;
};

/// Aligned, and not null unless it may be. Needs no GPU.
void check_pointers(std::initializer_list<Buffer> buffers);

/// A buffer that the call writes shares no byte with the others. Those may be null.
void check_apart(const Buffer& written, std::initializer_list<Buffer> others);

/// In the memory of that device.
void check_residence(std::initializer_list<Buffer> buffers, int device);

}  // namespace chord
