// The formats that chord knows. A format's number is its place in the list in CMakeLists.txt.
#pragma once

#include <string_view>
#include <tuple>

#include "format_list.hpp"

namespace chord {

template <int kFormat>
using FormatAt = std::tuple_element_t<kFormat, FormatList>;

inline constexpr auto kFormats =
    std::apply([](auto... format) { return std::array{decltype(format)::kInfo...}; }, FormatList{});

constexpr int kFormatCount = static_cast<int>(kFormats.size());

/// Its number, or -1.
constexpr int find_format(std::string_view weights, std::string_view activations) {
  for (int i = 0; i < kFormatCount; ++i) {
    if (kFormats.at(i).weights == weights && kFormats.at(i).activations == activations) return i;
  }
  return -1;
}

static_assert(find_format("int4", "bf16") == 0, "the C API and tables of format 1 rely on this");

constexpr packed::Slice slice_of(int format, int n, int k, bool has_bias) {
  return packed::Slice::of(kFormats.at(format), packed::Extent::of(n, k), has_bias);
}

/// The bytes of one packed expert with no bias.
constexpr int64_t expert_bytes(int format, int n, int k) { return slice_of(format, n, k, false).bytes; }

/// Calls `body(Format{})` for the format of this number.
template <class Body>
void with_format(int number, Body body) {
  std::apply([&](auto... format) { ((number-- == 0 ? body(format) : void()), ...); }, FormatList{});
}

}  // namespace chord
