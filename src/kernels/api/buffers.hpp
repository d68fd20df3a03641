// Checks of the caller's buffers. Each throws an Error that names the argument.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "base/checks.hpp"

namespace chord {

/// From the context's `allocate`.
void* borrow(const chord_context& context, size_t bytes);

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
