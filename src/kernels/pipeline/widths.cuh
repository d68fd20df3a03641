// From a tile's run-time row count to code compiled for that width.
#pragma once

#include "base/arithmetic.hpp"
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

}  // namespace chord
