// The shape of a call, which with its card and its rows is the key of a table entry.
#pragma once

#include <array>
#include <compare>
#include <string>
#include <string_view>

#include "chord/chord.h"
#include "formats/formats.hpp"

namespace chord {

inline constexpr std::array kLayouts{CHORD_LAYOUT_INDEXED, CHORD_LAYOUT_CONTIGUOUS, CHORD_LAYOUT_MASKED,
                                     CHORD_LAYOUT_LAYER};

/// Rows lie by expert, where the other layouts have them by token.
constexpr bool is_grouped(chord_layout layout) {
  return layout == CHORD_LAYOUT_CONTIGUOUS || layout == CHORD_LAYOUT_MASKED;
}

struct Problem {
  chord_layout layout;
  int experts;  // local
  int n;
  int k;
  int format = 0;  // its place in kFormats

  [[nodiscard]] constexpr Problem in(chord_layout other) const { return {other, experts, n, k, format}; }
  [[nodiscard]] constexpr Problem as(int other_format) const { return {layout, experts, n, k, other_format}; }
  [[nodiscard]] constexpr Problem shape() const { return {CHORD_LAYOUT_INDEXED, experts, n, k}; }

  friend auto operator<=>(const Problem&, const Problem&) = default;
};

void check_shape(int experts, int n, int k);

const char* name_of(chord_layout layout);
chord_layout parse_layout(std::string_view name);

/// Nothing for the first format, and otherwise as in "-mxfp4-bf16" or "-int4-g128-fp16".
std::string suffix_of_format(int number);

/// As in "indexed-e48-n4096-k7168", and then the format.
std::string name_of(const Problem& problem);

}  // namespace chord
