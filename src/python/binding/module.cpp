// chord_kernels._native: the library's queries and launches. The binding sees only the library's C API.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <map>

#include "call.hpp"
#include "launches.hpp"
#include "stream.hpp"
#include "weights.hpp"

namespace chord::python {
namespace {

using Shape = std::tuple<int, int, int>;  // experts, n, k

/// Each as the keywords of _formats.Format.
nb::list format_facts() {
  nb::list all;
  for (const chord_format& format : formats()) {
    nb::dict facts;
    facts["name"] = format.name;
    facts["weights"] = format.weights;
    facts["activations"] = format.activations;
    facts["outputs"] = format.outputs;
    facts["scales"] = format.scales;
    facts["group_sizes"] =
        std::vector<int>(std::begin(format.group_sizes), std::ranges::find(format.group_sizes, 0));
    facts["reorders_rows"] = format.reorders_rows != 0;
    all.append(facts);
  }
  return all;
}

chord_packed with_no_memory(const Shape& shape, const std::string& format, bool has_bias = false) {
  const auto [experts, n, k] = shape;
  return {sizeof(chord_packed), nullptr, 0, experts, n, k, 0, format_named(format), {}, has_bias ? 1 : 0};
}

size_t bytes_when_packed(int experts, int n, int k, const std::string& format, bool has_bias) {
  const chord_packed weights = with_no_memory({experts, n, k}, format, has_bias);
  size_t bytes = 0;
  check(chord_packed_size(&weights, &bytes));
  return bytes;
}

std::string check_model(const char* weights, const char* activations, bool zero_points, int group_size,
                        bool act_order, bool bias, int experts, int hidden, int width, int top_k,
                        int64_t max_tokens) {
  const chord_model model{sizeof(model), weights,
                          activations,   zero_points ? 1 : 0,
                          group_size,    act_order ? 1 : 0,
                          bias ? 1 : 0,  experts,
                          hidden,        width,
                          top_k,         max_tokens,
                          nullptr};
  int32_t format = 0;
  check(chord_check_model(&model, &format));
  return chord_format_name(format);
}

chord_resolution resolution_of(const std::string& layout, const Shape& shape, int64_t rows,
                               const std::string& format) {
  const std::map<std::string, chord_layout> layouts{{"indexed", CHORD_LAYOUT_INDEXED},
                                                    {"contiguous", CHORD_LAYOUT_CONTIGUOUS},
                                                    {"masked", CHORD_LAYOUT_MASKED},
                                                    {"layer", CHORD_LAYOUT_LAYER}};
  const chord_packed weights = with_no_memory(shape, format);
  chord_resolution resolution{};
  check(chord_choose(layouts.at(layout), &weights, rows, nullptr, &resolution));
  return resolution;
}

std::tuple<std::string, bool> entry_of(const std::string& layout, const Shape& shape, int64_t rows,
                                       const std::string& format) {
  const chord_resolution resolution = resolution_of(layout, shape, rows, format);
  return {resolution.card, resolution.from_environment != 0};
}

bool is_proven(const std::string& layout, const Shape& shape, const std::string& format) {
  return resolution_of(layout, shape, 1, format).proven != 0;
}

std::tuple<std::string, std::string> describe_device() {
  const chord_device device = describe_current_gpu();
  return {device.name, fmt::format("sm{}", device.arch)};
}

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares it
NB_MODULE(_native, module) {
  using nb::arg;
  const nb::exception<UnsupportedDevice> unsupported(module, "UnsupportedDevice", PyExc_RuntimeError);
  module.def("version", &chord_version);
  module.def("formats", &format_facts);
  module.def("packed_bytes", &bytes_when_packed, arg("experts"), arg("n"), arg("k"), arg("format") = "int4",
             arg("has_bias") = false);
  module.def("check_model", &check_model, arg("weights") = "int4", arg("activations") = "bf16",
             arg("zero_points") = false, arg("group_size") = 0, arg("act_order") = false, arg("bias") = false,
             arg("experts") = 0, arg("hidden") = 0, arg("width") = 0, arg("top_k") = 0,
             arg("max_tokens") = 0);
  module.def("indexed_block_size", &chord_indexed_block_size);
  module.def("entry_of", &entry_of);
  module.def("is_proven", &is_proven);
  module.def("describe_device", &describe_device);
  module.def("new_stream", [] { return reinterpret_cast<uintptr_t>(new_stream()); });
  define_launches(module);
}

}  // namespace chord::python
