// Checks of single values. Each throws an Error that names the value.
#pragma once

#include <cstdint>

#include "base/error.hpp"

namespace chord {

template <class T>
T& require(T* pointer, const char* name) {
  if (pointer == nullptr) refuse("{} is null", name);
  return *pointer;
}

inline void check_range(int64_t value, int64_t low, int64_t high, const char* name) {
  if (value < low || value > high) refuse("{} is {}, but must be from {} to {}", name, value, low, high);
}

inline void check_multiple(int64_t value, int64_t unit, int64_t limit, const char* name) {
  if (value < unit || value > limit || value % unit != 0) {
    refuse("{} is {}, but must be a multiple of {} from {} to {}", name, value, unit, unit, limit);
  }
}

}  // namespace chord
