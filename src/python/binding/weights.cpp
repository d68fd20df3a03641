#include "weights.hpp"

#include <nanobind/stl/array.h>

#include "errors.hpp"

namespace chord::python {

chord_packed described(int experts, int n, int k, bool gated, nb::handle traits) {
  chord_packed weights{sizeof(chord_packed), nullptr, 0, experts, n, k, gated ? 1 : 0, 0, {}, 0};
  if (traits.is_none()) return weights;
  const auto [format, has_bias, function, limit, up_limit, alpha, offset] =
      nb::cast<std::array<float, 7>>(traits);
  weights.format = static_cast<int>(format);
  weights.has_bias = has_bias != 0 ? 1 : 0;
  weights.activation = {static_cast<int>(function), limit, up_limit, alpha, offset};
  return weights;
}

chord_packed weights_of(const Tensor& packed, int n, int k, bool gated, nb::handle traits) {
  const auto experts = static_cast<int>(within(packed.size(0), 1, CHORD_MAX_EXPERTS, "experts"));
  chord_packed weights = described(experts, n, k, gated, traits);
  weights.data = packed.data();
  weights.bytes = packed.elements();
  size_t bytes = 0;
  check(chord_packed_size(&weights, &bytes));
  if (experts > 1 || weights.bytes < bytes)
    packed.require_shape({experts, static_cast<int64_t>(bytes) / experts});
  return weights;
}

}  // namespace chord::python
