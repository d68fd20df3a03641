// The C API's structs that start with their size.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>
#include <type_traits>

#include "base/checks.hpp"

namespace chord {

/// A later field must not lie in what is padding today, which callers need not zero.
template <class Struct>
inline constexpr bool kEndsWithoutPadding = std::has_unique_object_representations_v<Struct>;

// The trait above is false for anything that holds a floating-point number.
template <>
inline constexpr bool kEndsWithoutPadding<chord_packed> = sizeof(chord_packed) ==
                                                          offsetof(chord_packed, has_bias) + sizeof(int32_t);
template <>
inline constexpr bool kEndsWithoutPadding<chord_row_args> = sizeof(chord_row_args) ==
                                                            offsetof(chord_row_args, in_fp16) +
                                                                sizeof(int64_t);
template <>
inline constexpr bool kEndsWithoutPadding<chord_router> = sizeof(chord_router) ==
                                                          offsetof(chord_router, scale) + sizeof(double);

template <class Struct>
void check_size(const Struct* given, const char* name) {
  static_assert(kEndsWithoutPadding<Struct>);
  constexpr size_t kMostBytes = 4096;
  const size_t size = require(given, name).size;
  if (size <= sizeof(size) || size > kMostBytes || size % alignof(Struct) != 0)
    refuse("{}.size is {}, but must be the sizeof of its struct", name, size);
}

/// The caller's struct as this version has it. Fields that the caller's header lacked are zero.
template <class Struct>
Struct accept(const Struct* given, const char* name) {
  check_size(given, name);
  const std::span bytes(reinterpret_cast<const char*>(given), given->size);
  const size_t known = std::min(bytes.size(), sizeof(Struct));
  if (std::ranges::any_of(bytes.subspan(known), [](char byte) { return byte != 0; }))
    refuse("{} sets a field that chord {} does not have: upgrade chord", name, chord_version());
  Struct own{};
  std::memcpy(&own, given, known);
  own.size = sizeof(Struct);
  return own;
}

/// Fills as much of the caller's struct as it has.
template <class Struct>
void hand_back(Struct value, Struct* given, const char* name) {
  check_size(given, name);
  value.size = given->size;
  std::memset(given, 0, value.size);
  std::memcpy(given, &value, std::min(value.size, sizeof(Struct)));
}

}  // namespace chord
