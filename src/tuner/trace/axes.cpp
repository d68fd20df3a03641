// Brings an array whose axes the user has named into the order of a trace.
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.hpp"
#include "trace/array.hpp"

namespace chord {

IntegerArray in_trace_order(const IntegerArray& array, const std::vector<std::string>& axes) {
  if (axes.size() != array.shape.size())
    refuse("its shape is [{}], but {} axes are named", fmt::join(array.shape, ", "), axes.size());
  std::array<size_t, 3> sizes{1, 1, 1};
  std::array<size_t, 3> strides{};
  std::array<bool, 3> named{};
  size_t stride = 1;
  for (size_t axis = axes.size(); axis-- > 0; stride *= array.shape[axis]) {
    constexpr std::array kNames{"steps", "tokens", "layers", "layers", "experts", "top_k", "routes"};
    const auto* name = std::ranges::find(kNames, axes[axis]);
    if (name == kNames.end())
      refuse("'{}' is not an axis: use steps, tokens, layers, experts, top_k or routes", axes[axis]);
    const size_t place = std::min<size_t>((name - kNames.begin()) / 2, 2);
    if (std::exchange(named.at(place), true)) refuse("the axis '{}' repeats another", axes[axis]);
    sizes.at(place) = array.shape[axis];
    strides.at(place) = stride;
  }
  if (!named[2]) refuse("one axis must be experts, top_k or routes");

  IntegerArray result{{sizes.begin(), sizes.end()}, std::vector<int32_t>(array.values.size())};
  for (size_t i = 0; i < result.values.size(); ++i) {
    result.values[i] = array.values[i / sizes[2] / sizes[1] * strides[0] +
                                    i / sizes[2] % sizes[1] * strides[1] + i % sizes[2] * strides[2]];
  }
  return result;
}

}  // namespace chord
