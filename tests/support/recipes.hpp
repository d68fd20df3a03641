// The activations and the kinds of weights that tests go through.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <string>
#include <vector>

#include "workload/recipe.hpp"

namespace chord {

// The limits are low enough to be reached by sums of about 1.
constexpr chord_activation kClampedSilu{CHORD_FUNCTION_SILU, 1, 0, 1.702F, 1};
constexpr chord_activation kLowSitu{CHORD_FUNCTION_SITU, 0.5F, 2, 0, 0};
constexpr chord_activation kGelu{CHORD_FUNCTION_GELU, 0, 0, 0, 0};
constexpr chord_activation kRelu2{CHORD_FUNCTION_RELU2, 0, 0, 0, 0};

/// No activation and each one, with the gates in both orders.
inline std::vector<Recipe> every_activation(int format, bool has_bias) {
  std::vector<Recipe> recipes{{format, false, {}, has_bias}, {format, false, kRelu2, has_bias}};
  for (const chord_activation& activation : {chord_activation{}, kClampedSilu, kLowSitu, kGelu}) {
    for (const bool interleaved : {false, true})
      recipes.push_back({format, true, activation, has_bias, interleaved});
  }
  return recipes;
}

inline std::vector<int> integer_formats() {
  std::vector<int> formats;
  for (int format = 0; format < kFormatCount; ++format) {
    if (Recipe{format}.coding().kind == Coding::Kind::kIntegers) formats.push_back(format);
  }
  return formats;
}

inline std::string format_in_test_name(const testing::TestParamInfo<int>& test) {
  std::string name = kFormats.at(test.param).name;
  std::ranges::replace(name, '-', '_');
  return name;
}

}  // namespace chord
