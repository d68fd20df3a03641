// chord_kernels._native: the library's queries and launches. The binding sees only the library's C API.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>

#include <map>

#include "call.hpp"
#include "launches.hpp"

namespace chord::python {
namespace {

using Shape = std::tuple<int, int, int>;  // experts, n, k

chord_packed shape_only(int experts, int n, int k) {
  return {sizeof(chord_packed), nullptr, 0, experts, n, k, 0, 0};
}

size_t bytes_when_packed(int experts, int n, int k) {
  const chord_packed weights = shape_only(experts, n, k);
  size_t bytes = 0;
  check(chord_packed_size(&weights, &bytes));
  return bytes;
}

void check_model(const char* weights, const char* activations, bool zero_points, int group_size,
                 bool act_order, bool bias, int experts, int hidden, int width, int top_k,
                 int64_t max_tokens) {
  const chord_model model{sizeof(model), weights,
                          activations,   zero_points ? 1 : 0,
                          group_size,    act_order ? 1 : 0,
                          bias ? 1 : 0,  experts,
                          hidden,        width,
                          top_k,         max_tokens};
  check(chord_check_model(&model, nullptr));
}

std::tuple<std::string, bool> entry_of(const std::string& layout, const Shape& shape, int64_t rows) {
  const std::map<std::string, chord_layout> layouts{{"indexed", CHORD_LAYOUT_INDEXED},
                                                    {"contiguous", CHORD_LAYOUT_CONTIGUOUS},
                                                    {"masked", CHORD_LAYOUT_MASKED},
                                                    {"layer", CHORD_LAYOUT_LAYER}};
  const chord_packed weights = std::apply(shape_only, shape);
  chord_resolution resolution{};
  check(chord_choose(layouts.at(layout), &weights, rows, nullptr, &resolution));
  return {resolution.card, resolution.from_environment != 0};
}

std::tuple<std::string, std::string, bool> describe_device() {
  const chord_device device = describe_current_gpu();
  return {device.name, fmt::format("sm{}", device.arch), device.measured != 0};
}

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares it
NB_MODULE(_native, module) {
  using nb::arg;
  const nb::exception<UnsupportedDevice> unsupported(module, "UnsupportedDevice", PyExc_RuntimeError);
  module.def("version", &chord_version);
  module.def("packed_bytes", &bytes_when_packed);
  module.def("check_model", &check_model, arg("weights") = "int4", arg("activations") = "bf16",
             arg("zero_points") = false, arg("group_size") = 0, arg("act_order") = false, arg("bias") = false,
             arg("experts") = 0, arg("hidden") = 0, arg("width") = 0, arg("top_k") = 0,
             arg("max_tokens") = 0);
  module.def("indexed_block_size", &chord_indexed_block_size);
  module.def("entry_of", &entry_of);
  module.def("describe_device", &describe_device);
  define_launches(module);
}

}  // namespace chord::python
