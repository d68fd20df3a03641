#include "weights.hpp"

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>

#include <algorithm>

#include "errors.hpp"

namespace chord::python {
namespace {

Dtype dtype_named(std::string_view name) {
  if (name == "bf16") return kBfloat16;
  if (name == "fp16") return kFloat16;
  return name == "fp8" ? kFloat8 : kUint8;
}

}  // namespace

const std::vector<chord_format>& formats() {
  static const std::vector<chord_format> all = [] {
    std::vector<chord_format> found;
    for (int number = 0; chord_format_name(number) != nullptr; ++number) {
      found.emplace_back().size = sizeof(chord_format);
      check(chord_describe_format(number, &found.back()));
    }
    return found;
  }();
  return all;
}

int format_named(std::string_view name) {
  const auto found =
      std::ranges::find_if(formats(), [&](const chord_format& format) { return format.name == name; });
  if (found == formats().end()) refuse("'{}' is not a format", name);
  return static_cast<int>(found - formats().begin());
}

bool reorders_rows(const chord_packed& weights) { return formats().at(weights.format).reorders_rows != 0; }
Dtype row_dtype(const chord_packed& weights) { return dtype_named(formats().at(weights.format).activations); }
Dtype output_dtype(const chord_packed& weights) { return dtype_named(formats().at(weights.format).outputs); }
Dtype scale_dtype(const chord_packed& weights) { return dtype_named(formats().at(weights.format).scales); }

chord_packed described(nb::handle fields) {
  const auto [data, n, k, gated, format, has_bias, function, limit, up_limit, alpha, offset] = nb::cast<
      std::tuple<nb::handle, int, int, nb::handle, std::string_view, bool, int, float, float, float, float>>(
      fields);
  return {.size = sizeof(chord_packed),
          .data = nullptr,
          .bytes = 0,
          .experts = 0,
          .n = n,
          .k = k,
          .gated = flag("gated", gated) ? 1 : 0,
          .format = format_named(format),
          .activation = {function, limit, up_limit, alpha, offset},
          .has_bias = has_bias ? 1 : 0};
}

chord_packed weights_of(const Tensor& packed, nb::handle fields) {
  const auto experts = static_cast<int>(within(packed.size(0), 1, CHORD_MAX_EXPERTS, "experts"));
  chord_packed weights = described(fields);
  weights.experts = experts;
  weights.data = packed.data();
  weights.bytes = packed.elements();
  size_t bytes = 0;
  check(chord_packed_size(&weights, &bytes));
  if (experts > 1 || weights.bytes < bytes)
    packed.require_shape({experts, static_cast<int64_t>(bytes) / experts});
  return weights;
}

}  // namespace chord::python
