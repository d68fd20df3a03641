// What all the launches take.
#pragma once

#include "call.hpp"
#include "weights.hpp"

namespace chord::python {

using Object = nb::handle;

constexpr int kScaleGroup = 128;  // of FP8 rows with several scales

constexpr int scale_groups(int width) { return (width + kScaleGroup - 1) / kScaleGroup; }

inline int checked_size(int64_t size, int low, int high, const char* name) {
  return static_cast<int>(within(size, low, high, name));
}

/// The keywords that the GEMMs and the layer all take.
struct Options {
  Options(const char* hint_name, Object hint_in, Object batch_invariant, Object sm_limit)
      : hint(integer(hint_name, hint_in)) {
    context.size = sizeof(context);
    context.sm_limit = static_cast<int>(integer("sm_limit", sm_limit, 0, INT32_MAX));
    context.batch_invariant = flag("batch_invariant", batch_invariant) ? 1 : 0;
    context.trust_pointers = 1;
  }

  int64_t hint;
  chord_context context{};
};

/// The tensors that they all take.
struct Operands {
  Operands(const char* name, Object weight, Object x_in, Object x_scale_in, Object out_in,
           bool may_quantize = false)
      : packed(name, data_of(weight), {kUint8}),
        weights(weights_of(packed, weight)),
        x(rows(x_in, may_quantize && x_scale_in.is_none())),
        x_scale(packed.optional_beside("x_scale", x_scale_in, {kFloat32})),
        out(packed.beside("outputs", out_in, {output_dtype(weights)})) {
    const bool is_fp8 = x.is(kFloat8) || x.is(kUint8);
    if (is_fp8 && !x_scale.present()) refuse("x is FP8, and so needs an x_scale");
    if (!is_fp8 && x_scale.present()) refuse("x_scale is given, but {} is not packed for FP8", name);
  }

  /// Reordered rows are plain bytes, so that nothing takes them for rows in their own order.
  [[nodiscard]] Tensor rows(Object x_in, bool has_16_bits) const {
    if (!has_16_bits && reorders_rows(weights)) return packed.beside("x", x_in, {kUint8, kFloat8});
    return packed.beside("x", x_in, {has_16_bits ? output_dtype(weights) : row_dtype(weights)});
  }

  /// For x with one scale in each row, which a GEMM multiplies as it is.
  void require_order() const {
    if (x.is(kFloat8) && reorders_rows(weights))
      refuse(
          "x is in its own order, but these weights take reordered rows: use quantize_rows(x, "
          "weight=weight)");
  }

  template <class Routing>
  void multiply(const Routing* chord_gemm_args::*layout, const Routing& routing,
                const Options& options) const {
    require_order();
    x_scale.require_elements(x.elements() / weights.k);
    chord_gemm_args args{
        sizeof(args),        x.data(), out.data(), nullptr, nullptr, nullptr, x_scale.data<float>(),
        x.is(kUint8) ? 1 : 0};
    args.*layout = &routing;
    Call(packed).run(options.context,
                     [&](const chord_context* context) { return chord_run_gemm(&weights, &args, context); });
  }

  Tensor packed;
  chord_packed weights;
  Tensor x;
  Tensor x_scale;
  Tensor out;
};

template <class>
constexpr auto kMayBeNone = nb::arg().none();

/// Lets None through, so that a tensor's own check names it.
template <class Result, class... Arguments>
void define(nb::module_& module, const char* name, Result (*launch)(Arguments...)) {
  module.def(name, launch, kMayBeNone<Arguments>...);
}

}  // namespace chord::python
