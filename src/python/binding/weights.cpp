#include "weights.hpp"

#include <nanobind/stl/array.h>

#include "errors.hpp"

namespace chord::python {
namespace {

std::string_view format_name(const chord_packed& weights) {
  return chord_format_name(static_cast<int>(weights.format));
}

int64_t packed_size(const chord_packed& weights) {
  size_t bytes = 0;
  check(chord_packed_size(&weights, &bytes));
  return static_cast<int64_t>(bytes);
}

}  // namespace

int format_named(std::string_view name) {
  int number = 0;
  while (chord_format_name(number) != nullptr && chord_format_name(number) != name) ++number;
  return number;
}

bool has_fp8_rows(const chord_packed& weights) { return format_name(weights).ends_with("-fp8"); }

Dtype output_dtype(const chord_packed& weights) {
  return format_name(weights).ends_with("-fp16") ? kFloat16 : kBfloat16;
}

Dtype row_dtype(const chord_packed& weights) {
  return has_fp8_rows(weights) ? kFloat8 : output_dtype(weights);
}

Dtype scale_dtype(const chord_packed& weights) {
  return format_name(weights).starts_with("int4") ? output_dtype(weights) : kUint8;
}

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
  const int64_t bytes = packed_size(weights);
  if (weights.format == 0 && packed.elements() < bytes) {
    // PackedWeight(data, n, k) names no group size, but the size of its data tells.
    chord_packed coarse = weights;
    coarse.format = format_named("int4-g128");
    if (packed.elements() == packed_size(coarse)) return coarse;
  }
  if (experts > 1 || packed.elements() < bytes) packed.require_shape({experts, bytes / experts});
  return weights;
}

}  // namespace chord::python
