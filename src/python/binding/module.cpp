// chord_kernels._native: the library's queries and launches, and its errors as Python's.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>

#include "api/arguments.hpp"
#include "api/device.hpp"
#include "launches.hpp"

namespace chord::python {
namespace {

namespace nb = nanobind;
using Shape = std::tuple<int, int, int>;  // experts, n, k

size_t bytes_when_packed(int experts, int n, int k) {
  size_t bytes = 0;
  check(chord_packed_bytes(experts, n, k, &bytes));
  return bytes;
}

std::tuple<std::string, bool> entry_of(const std::string& layout, const Shape& shape, int64_t rows) {
  const auto& [experts, n, k] = shape;
  const chord_weights weights{nullptr, 0, experts, n, k, 0};
  chord_resolution resolution{};
  check(chord_resolve(parse_layout(layout), &weights, rows, nullptr, &resolution));
  return {resolution.card, resolution.from_environment != 0};
}

std::tuple<std::string, std::string, bool> describe_device() {
  const Device& device = current_device();
  return {device.name, arch_name(device.target.arch), device.resolver.has_measurements()};
}

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares it
NB_MODULE(_native, module) {
  static const nb::handle unsupported =
      nb::exception<std::bad_exception>(module, "UnsupportedDevice", PyExc_RuntimeError).release();
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      const chord_status status = error.status();
      PyObject* type = status == CHORD_UNSUPPORTED_DEVICE ? unsupported.ptr() : PyExc_RuntimeError;
      if (status == CHORD_INVALID_ARGUMENT || status == CHORD_INVALID_SETTING) type = PyExc_ValueError;
      PyErr_SetString(type, error.what());
    }
  });
  module.def("version", &chord_version);
  module.def("packed_bytes", &bytes_when_packed);
  module.def("check_layer", &check_layer);
  module.def("indexed_block_size", &chord_indexed_block_size);
  module.def("entry_of", &entry_of);
  module.def("describe_device", &describe_device);
  define_launches(module);
}

}  // namespace chord::python
