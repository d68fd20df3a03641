// How far an output may be from its reference. The CPU and GPU checks share it.
#pragma once

#include <cmath>

#include "formats/layout.hpp"

namespace chord {

/// An element's error over what rounding allows: one BF16 step, plus a little of the row's typical size for
/// sums that cancel. Over 1 is wrong. Where the reference is not finite, the result must not be either.
CHORD_HOST_DEVICE float element_error(float value, float reference, float row_rms) {
  if (!std::isfinite(reference)) return std::isfinite(value) ? INFINITY : 0.0F;
  if (!std::isfinite(value)) return INFINITY;
  return std::fabs(value - reference) / (0x1p-7F * std::fabs(reference) + 0x1p-10F * row_rms + 0x1p-100F);
}

/// A layer rounds three times, and a route's last bit can be large beside a sum that cancels. Its rows' RMS
/// counts this many times.
constexpr float kLayerSlack = 32;

}  // namespace chord
