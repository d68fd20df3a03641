#include "weights.hpp"

#include <nanobind/stl/array.h>

#include "errors.hpp"

namespace chord::python {
namespace {

std::string_view format_name(const chord_packed& weights) {
  return chord_format_name(static_cast<int>(weights.format));
}

}  // namespace

int format_named(std::string_view name) {
  int number = 0;
  while (chord_format_name(number) != nullptr && chord_format_name(number) != name) ++number;
  return number;
}

Dtype output_dtype(const chord_packed& weights) {
  return format_name(weights).ends_with("-fp16") ? kFloat16 : kBfloat16;
}

Dtype row_dtype(const chord_packed& weights) {
  return format_name(weights).ends_with("-fp8") ? kFloat8 : output_dtype(weights);
}

bool is_fp4(const chord_packed& weights) { return !format_name(weights).starts_with("int4"); }

Dtype scale_dtype(const chord_packed& weights) { return is_fp4(weights) ? kUint8 : output_dtype(weights); }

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
