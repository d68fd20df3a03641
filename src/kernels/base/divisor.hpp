// Division by a launch constant as one multiplication: the scheduler's latency is exposed in small batches.
#pragma once

#include <cstdint>

#include "base/arithmetic.hpp"

namespace chord {

/// Exact for dividends from 0 to 2^31 - 1.
struct Divisor {
  int value = 1;
  uint32_t multiplier = uint32_t{1} << 31;
  uint32_t shift = 31;

  static constexpr Divisor of(int value) {
    uint32_t shift = 31;
    while ((int64_t{1} << (shift - 31)) < value) ++shift;
    return {value, static_cast<uint32_t>(((uint64_t{1} << shift) + value - 1) / value), shift};
  }

  [[nodiscard]] CHORD_HOST_DEVICE constexpr int divide(int dividend) const {
    return static_cast<int>(uint64_t{static_cast<uint32_t>(dividend)} * multiplier >> shift);
  }
  [[nodiscard]] CHORD_HOST_DEVICE constexpr int divide_up(int dividend) const {
    return divide(dividend + value - 1);
  }
};

}  // namespace chord
