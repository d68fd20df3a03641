// The formats that chord knows. A format's number is its place in the list, so a new one goes last.
#pragma once

#include <string_view>
#include <tuple>

#include "formats/int4.hpp"
#include "formats/int4_fp8.hpp"
#include "formats/mxfp4.hpp"
#include "formats/mxfp4_fp8.hpp"
#include "formats/nvfp4.hpp"

namespace chord {

using FormatList = std::tuple<Int4, Mxfp4, Nvfp4, Mxfp4Fp8,     //
                              Integers<Bf16Codes, false, 128>,  //
                              Integers<Bf16Codes, true, 32>,    //
                              Integers<Bf16Codes, true, 128>,   //
                              Integers<Fp16Codes, false, 32>,   //
                              Integers<Fp16Codes, false, 128>,  //
                              Integers<Fp16Codes, true, 32>,    //
                              Integers<Fp16Codes, true, 128>,   //
                              Int4Fp8<32>, Int4Fp8<128>>;

template <int kFormat>
using FormatAt = std::tuple_element_t<kFormat, FormatList>;

inline constexpr auto kFormats =
    std::apply([](auto... format) { return std::array{decltype(format)::kInfo...}; }, FormatList{});

constexpr int kFormatCount = static_cast<int>(kFormats.size());

/// Its number, or -1. Of several, it is the one that stores scales for groups of this size, or else the
/// first.
constexpr int find_format(std::string_view weights, std::string_view activations, int group_size = 0) {
  int found = -1;
  for (int i = 0; i < kFormatCount; ++i) {
    const FormatInfo& format = kFormats.at(i);
    if (format.weights != weights || format.activations() != activations) continue;
    if (found < 0 || format.group_sizes[0] == group_size) found = i;
  }
  return found;
}

/// The format that holds the same weights with their scales repeated, which may be this one.
constexpr int with_finest_groups(int format) {
  return find_format(kFormats.at(format).weights, kFormats.at(format).activations());
}

constexpr bool has_finest_groups(int format) { return with_finest_groups(format) == format; }

/// Its number, or -1.
constexpr int format_named(std::string_view name) {
  for (int i = 0; i < kFormatCount; ++i) {
    if (kFormats.at(i).name == name) return i;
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
