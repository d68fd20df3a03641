// From a tile's run-time row count to code compiled for that width.
#pragma once

#include "base/arithmetic.hpp"
#include "device/pipeline/variants.hpp"
#include "ptx/shared.cuh"

namespace chord {

template <int kRows>
struct Width {
  static constexpr int kValue = kRows;
};

/// A binary search that calls `body(Width<w>{})` for the least multiple w of kUnit that holds `rows`, or
/// for kMax if that is less. The narrowest width's code comes first: see gemm/kernel.cuh.
template <int kUnit, int kMax, int kLow = 1, int kHigh = ceil_div(kMax, kUnit), class Body>
CHORD_DEVICE void at_width(int rows, Body body) {
  constexpr int kMiddle = (kLow + kHigh) / 2;
  if constexpr (kLow == kHigh) {
    body(Width<(kLow * kUnit < kMax ? kLow * kUnit : kMax)>{});
  } else if (rows > kMiddle * kUnit) {
    at_width<kUnit, kMax, kMiddle + 1, kHigh>(rows, body);
  } else {
    at_width<kUnit, kMax, kLow, kMiddle>(rows, body);
  }
}

/// Tiles of kNarrowest to kWidest rows, which share the code that stores them.
template <int kLeast, int kMost>
struct WidthClass {
  static constexpr int kNarrowest = kLeast;
  static constexpr int kWidest = kMost;

  /// Calls `body(j)` for each group of rows that a tile of `rows` has. Those that all have come last, since
  /// ptxas otherwise frees none of their registers, and spills.
  template <class Body>
  CHORD_DEVICE static void for_each_group(int rows, Body body) {
#pragma unroll
    for (int j = kNarrowest / kRowGroup; j < kWidest / kRowGroup; ++j) {
      if (j * kRowGroup < rows) body(j);
    }
#pragma unroll
    for (int j = 0; j < kNarrowest / kRowGroup; ++j) body(j);
  }
};

/// Each class is twice as wide as the last.
CHORD_HOST_DEVICE constexpr int widest_in_class(int rows, int widest = kRowGroup) {
  return widest >= rows ? widest : widest_in_class(rows, 2 * widest);
}

/// Calls `body(WidthClass{})` for the class, from kNarrowest on, that holds `rows`.
template <int kNarrowest, int kMax, class Body>
CHORD_DEVICE void in_width_class(int rows, Body body) {
  constexpr int kWidest = widest_in_class(kNarrowest) < kMax ? widest_in_class(kNarrowest) : kMax;
  if constexpr (kWidest < kMax) {
    if (rows > kWidest) return in_width_class<kWidest + kRowGroup, kMax>(rows, body);
  }
  body(WidthClass<kNarrowest, kWidest>{});
}

}  // namespace chord
