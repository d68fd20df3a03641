// The activations as the models define them. The CPU and GPU references share these, and the library does
// not.
#pragma once

#include <cmath>

#include "workload/recipe.hpp"

namespace chord {

/// The channels that give a column of the output. With no gate, they are the same.
struct Sources {
  int gate;
  int up;
};

CHORD_HOST_DEVICE Sources sources_of(int column, int n, const Recipe& recipe) {
  if (!recipe.gated) return {column, column};
  return recipe.interleaved ? Sources{2 * column, 2 * column + 1} : Sources{column, n / 2 + column};
}

template <class Real>
CHORD_HOST_DEVICE Real activation_of(const Recipe& recipe, Real gate, Real up) {
  const chord_activation& a = recipe.activation;
  const auto sigmoid = [](Real value) { return 1 / (1 + std::exp(-value)); };
  if (a.function == CHORD_FUNCTION_RELU2) return up < 0 ? 0 : up * up;
  if (!recipe.gated) return up;
  if (a.function == CHORD_FUNCTION_SITU)
    return a.limit * std::tanh(gate / a.limit) * sigmoid(gate) * a.up_limit * std::tanh(up / a.up_limit);
  if (a.function == CHORD_FUNCTION_GELU) {
    const auto inner = static_cast<Real>(std::sqrt(M_2_PI) * (gate + 0.044715 * gate * gate * gate));
    return gate * (1 + std::tanh(inner)) / 2 * up;
  }
  if (a.limit != 0) {
    if (gate > a.limit) gate = a.limit;
    if (std::fabs(up) > a.limit) up = up < 0 ? -a.limit : a.limit;
  }
  return gate * sigmoid((a.alpha != 0 ? a.alpha : 1) * gate) * (up + a.offset);
}

}  // namespace chord
