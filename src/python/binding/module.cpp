// chord_kernels._native: the C API, with addresses as integers so that it needs nothing of PyTorch.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>

#include <algorithm>

#include "api/device.hpp"
#include "api/error.hpp"
#include "api/layer_steps.hpp"
#include "workspaces.hpp"

namespace chord::python {
namespace {

namespace nb = nanobind;
using Address = uintptr_t;
using Shape = std::tuple<int, int, int>;                                 // experts, n, k
using Weights = std::tuple<Address, size_t, int, int, int, bool>;        // data, bytes, the shape, gated
using Call = std::tuple<Weights, Address, Address, Address, bool, int>;  // see Call in _native.pyi

template <class T = void>
T* at(Address address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

chord_weights weights_of(const Weights& weights) {
  const auto& [data, bytes, experts, n, k, gated] = weights;
  return {at(data), bytes, experts, n, k, gated ? 1 : 0};
}

chord_gemm gemm_of(const Call& call) {
  const auto& [weights, x, out, stream, batch_invariant, sm_limit] = call;
  chord_gemm gemm{weights_of(weights),
                  at(x),
                  at(out),
                  nullptr,
                  0,
                  at<CUstream_st>(stream),
                  {sm_limit, batch_invariant ? 1 : 0, 0, nullptr, /*trust_pointers=*/1}};
  attach_workspace(gemm);
  return gemm;
}

size_t packed_bytes(int experts, int n, int k) {
  size_t bytes = 0;
  check(chord_packed_bytes(experts, n, k, &bytes));
  return bytes;
}

void pack(const Weights& packed, Address codes, bool words, Address scales, int group_size, Address stream) {
  const chord_weights weights = weights_of(packed);
  auto* on = at<CUstream_st>(stream);
  check(words ? chord_pack_words(&weights, at<int32_t>(codes), at(scales), group_size, on)
              : chord_pack_codes(&weights, at<uint8_t>(codes), at(scales), group_size, on));
}

int indexed_block_size(int experts, int64_t rows, int64_t expected_rows) {
  return chord_indexed_block_size(experts, expected_rows == 0 ? rows : std::min(expected_rows, rows));
}

void indexed(const Call& call, int64_t tokens, int top_k, int block_size, Address sorted_ids,
             int64_t sorted_ids_count, Address expert_ids, int64_t expert_ids_count,
             Address num_tokens_padded, int64_t expected_rows) {
  const chord_gemm gemm = gemm_of(call);
  if (block_size == 0) block_size = indexed_block_size(gemm.weights.experts, tokens * top_k, expected_rows);
  const chord_indexed_routing routing{tokens,           top_k,
                                      block_size,       at<int32_t>(sorted_ids),
                                      sorted_ids_count, at<int32_t>(expert_ids),
                                      expert_ids_count, at<int32_t>(num_tokens_padded),
                                      expected_rows};
  check(chord_indexed(&gemm, &routing));
}

void contiguous(const Call& call, int64_t rows, Address m_indices, Address offsets32, Address offsets64,
                int64_t expected_rows) {
  const chord_gemm gemm = gemm_of(call);
  const chord_contiguous_routing routing{rows, at<int32_t>(m_indices), at<int32_t>(offsets32),
                                         at<int64_t>(offsets64), expected_rows};
  check(chord_contiguous(&gemm, &routing));
}

void masked(const Call& call, int64_t max_m, Address masked_m, int64_t expected_m) {
  const chord_gemm gemm = gemm_of(call);
  const chord_masked_routing routing{max_m, at<int32_t>(masked_m), expected_m};
  check(chord_masked(&gemm, &routing));
}

size_t scratch_bytes(size_t routes, size_t hidden, size_t width) {
  return LayerScratch(routes, hidden, width).bytes;
}

void moe(const Call& call, const Weights& down, int64_t tokens, int top_k, Address ids, bool wide_ids,
         Address topk_weights, Address expert_map, int global_experts, int64_t expected_rows,
         Address scratch) {
  const chord_gemm first = gemm_of(call);
  run_layer({.gate_up = first.weights,
             .down = weights_of(down),
             .x = first.x,
             .out = first.out,
             .tokens = tokens,
             .top_k = top_k,
             .topk_ids = wide_ids ? nullptr : at<int32_t>(ids),
             .topk_ids64 = wide_ids ? at<int64_t>(ids) : nullptr,
             .topk_weights = at<float>(topk_weights),
             .expert_map = at<int32_t>(expert_map),
             .global_experts = global_experts,
             .expected_rows = expected_rows,
             .workspace = first.workspace,
             .workspace_bytes = first.workspace_bytes,
             .stream = first.stream,
             .options = first.options,
             .down_schedule = nullptr},
            at(scratch));
}

void map_rows(Address x, Address out, int64_t rows, int64_t out_rows, int width, bool silu_mul,
              Address scatter, int copies, Address masked_m, int max_m, Address valid_rows, Address stream) {
  const chord_row_map map{at(x),
                          at(out),
                          rows,
                          out_rows,
                          width,
                          silu_mul ? 1 : 0,
                          at<int32_t>(scatter),
                          copies,
                          at<int32_t>(masked_m),
                          max_m,
                          at<int64_t>(valid_rows),
                          at<CUstream_st>(stream)};
  check(chord_map_rows(&map));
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
  module.def("packed_bytes", &packed_bytes);
  module.def("pack", &pack);
  module.def("indexed_block_size", &indexed_block_size, nb::arg(), nb::arg(), nb::arg() = 0);
  module.def("indexed", &indexed);
  module.def("contiguous", &contiguous);
  module.def("masked", &masked);
  module.def("scratch_bytes", &scratch_bytes);
  module.def("moe", &moe);
  module.def("map_rows", &map_rows);
  module.def("entry_of", &entry_of);
  module.def("describe_device", &describe_device);
}

}  // namespace chord::python
