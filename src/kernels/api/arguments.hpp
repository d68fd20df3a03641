// Checks of the caller's arguments. Each throws an Error that names the argument.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "api/error.hpp"

namespace chord {

template <class T>
T& require(T* pointer, const char* name) {
  if (pointer == nullptr) refuse("{} is null", name);
  return *pointer;
}

void check_range(int64_t value, int64_t low, int64_t high, const char* name);
void check_multiple(int64_t value, int64_t unit, int64_t limit, const char* name);
void check_shape(int experts, int n, int k);

/// tokens * top_k, if both are within the limits.
int checked_routes(int64_t tokens, int top_k);

/// Whether the kernel can address a BF16 matrix of this size.
void check_matrix(int64_t rows, int columns, const char* name);

/// Every limit that a layer of this shape can meet in calls of up to `tokens`.
void check_layer(int experts, int hidden, int width, int top_k, int64_t tokens);

/// A hint is never wrong, only unhelpful.
constexpr int64_t hint_or(int64_t hint, int64_t most) { return hint > 0 && hint < most ? hint : most; }

/// The bytes of packed weights of this shape.
int64_t packed_bytes(const chord_weights& weights);

/// The shape, and the size of the buffer.
void check_weights(const chord_weights& weights);

struct Buffer {
  const void* pointer;
  int alignment;
  const char* name;
  int64_t bytes;  // that the call may touch
};

/// Not null, and aligned. Needs no GPU.
void check_pointers(std::initializer_list<Buffer> buffers);

/// A buffer that the call writes shares no byte with the others. Those may be null.
void check_apart(const Buffer& written, std::initializer_list<Buffer> others);

/// In the memory of that device.
void check_residence(std::initializer_list<Buffer> buffers, int device);

}  // namespace chord
