#include "served/activation.hpp"

#include <cmath>

#include "base/checks.hpp"

namespace chord {

void check_activation(const chord_activation& a, bool gated) {
  if (is_plain(a)) return;
  check_range(a.function, CHORD_FUNCTION_SILU, CHORD_FUNCTION_RELU2, "activation.function");
  if (gated && !has_gate(a)) refuse("ReLU squared has no gate, but its input is gated");
  if (!gated && has_gate(a)) refuse("the activation needs a gate, but its input is not gated");

  const bool silu = a.function == CHORD_FUNCTION_SILU;
  const bool situ = a.function == CHORD_FUNCTION_SITU;
  const auto check_number = [&](const char* name, float value, bool is_used) {
    if (!is_used && value != 0) refuse("activation.{} is {}, but this function does not use it", name, value);
    if (!std::isfinite(value)) refuse("activation.{} is {}, but must be finite", name, value);
  };
  const auto check_positive = [&](const char* name, float value, bool is_used) {
    check_number(name, value, is_used);
    const bool is_needed = value != 0 || (situ && is_used);
    if (is_needed && (value < 0 || !std::isnormal(value)))
      refuse("activation.{} is {}, but must be positive", name, value);
  };
  check_positive("limit", a.limit, silu || situ);
  check_positive("up_limit", a.up_limit, situ);
  check_positive("alpha", a.alpha, silu);
  check_number("offset", a.offset, silu);
}

}  // namespace chord
