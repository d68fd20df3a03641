// Each launch checks its tensors against one another, and only then asks for their GPU.
#include "launches.hpp"

#include "operands.hpp"

namespace chord::python {
namespace {

/// The packing functions have checked the shapes of the codes and the scales, from which they take the sizes.
void pack(Object weight, Object codes_in, Object scale_in, Object packed, int group, Object bias_in,
          Object global_scale_in, Object interleaved_in, Object zeros_in) {
  const bool words = flag("packed", packed);
  const bool interleaved = flag("interleaved", interleaved_in);
  const Tensor codes(scale_dtype(described(weight)).bits == 8 ? "blocks" : "codes", codes_in,
                     {words ? kInt32 : kUint8});
  const chord_packed weights = weights_of(codes.beside("outputs", data_of(weight), {kUint8}), weight);
  const int n = weights.n;
  const Tensor scale = codes.beside("scale", scale_in, {scale_dtype(weights)});
  const Tensor zeros = codes.optional_beside("zeros", zeros_in, {kUint8});
  const Tensor bias = codes.optional_beside("bias", bias_in, {kFloat32, kBfloat16, kFloat16});
  const Tensor global_scale = codes.optional_beside("global_scale", global_scale_in, {kFloat32});
  const bool per_channel = global_scale.dimensions() > 1;
  bias.require_shape({weights.experts, n});
  zeros.require_shape({weights.experts, n, scale.size(2)});
  if (per_channel) {
    global_scale.require_shape({weights.experts, n});
  } else {
    global_scale.require_shape({weights.experts});
  }
  if (interleaved && weights.gated == 0) refuse("interleaved is set, but the weights have no gate");

  Call call(codes);
  int64_t rounded_groups = 0;
  const chord_source source{.size = sizeof(source),
                            .codes = codes.data(),
                            .scales = scale.data(),
                            .group_size = group,
                            .in_words = words ? 1 : 0,
                            .bias = call.as(kFloat32, bias).data<float>(),
                            .global_scale = global_scale.data<float>(),
                            .global_scale_per_channel = per_channel ? 1 : 0,
                            .interleaved = interleaved ? 1 : 0,
                            .zeros = zeros.data<uint8_t>(),
                            .rounded_groups = &rounded_groups};
  check(chord_pack(&weights, &source, codes.stream()));
  if (rounded_groups == 0) return;
  const std::string warning = fmt::format(
      "FP8 rounds the weights in {} of {} groups{}, each by at most 2^-13 of its channel's largest scale",
      rounded_groups, scale.elements(), scale.is(kUint8) ? "" : " to fewer than four bits");
  if (PyErr_WarnEx(PyExc_UserWarning, warning.c_str(), 1) != 0) throw nb::python_error();
}

void indexed(Object out, Object x, Object weight, Object sorted_ids_in, Object expert_ids_in,
             Object padded_in, int top_k, Object block_m_in, Object expected_rows, Object batch_invariant,
             Object sm_limit, Object x_scale) {
  const Options options("expected_rows", expected_rows, batch_invariant, sm_limit);
  const Operands in("weight", weight, x, x_scale, out);
  const Tensor sorted_ids = in.packed.beside("sorted_ids", sorted_ids_in, {kInt32});
  const Tensor expert_ids = in.packed.beside("expert_ids", expert_ids_in, {kInt32});
  const Tensor padded = in.packed.beside("num_tokens_padded", padded_in, {kInt32});
  const int64_t tokens = in.x.size(0);
  in.x.require_shape({tokens, in.weights.k});
  within(top_k, 1, CHORD_MAX_TOP_K, "top_k");
  const int64_t rows = top_k * within(tokens, 0, CHORD_MAX_ROWS / top_k, "tokens");
  in.out.require_shape({rows, output_columns(in.weights)});
  if (padded.dimensions() != 0) padded.require_shape({1});

  auto block_m = static_cast<int>(integer("block_m", block_m_in, 0, INT32_MAX));
  if (block_m == 0) block_m = chord_indexed_block_size(in.weights.experts, rows);
  const chord_indexed_routing routing{.tokens = tokens,
                                      .top_k = top_k,
                                      .block_size = block_m,
                                      .sorted_ids = sorted_ids.data<int32_t>(),
                                      .sorted_ids_count = sorted_ids.elements(),
                                      .expert_ids = expert_ids.data<int32_t>(),
                                      .expert_ids_count = expert_ids.elements(),
                                      .num_tokens_padded = padded.data<int32_t>(),
                                      .expected_rows = options.hint};
  in.multiply(&chord_gemm_args::indexed, routing, options);
}

void contiguous(Object out, Object x, Object weight, Object m_indices_in, Object offsets_in,
                Object expected_rows, Object batch_invariant, Object sm_limit, Object x_scale) {
  const Options options("expected_rows", expected_rows, batch_invariant, sm_limit);
  const Operands in("weight", weight, x, x_scale, out);
  const Tensor m_indices = in.packed.optional_beside("m_indices", m_indices_in, {kInt32});
  const Tensor offsets = in.packed.optional_beside("offsets", offsets_in, {kInt32, kInt64});
  if (m_indices.present() == offsets.present()) refuse("give exactly one of m_indices and offsets");
  const int64_t rows = in.x.size(0);
  in.x.require_shape({rows, in.weights.k});
  in.out.require_shape({rows, output_columns(in.weights)});
  m_indices.require_shape({rows});
  offsets.require_shape({in.weights.experts + 1});

  const bool wide = offsets.is(kInt64);
  const chord_contiguous_routing routing{rows, m_indices.data<int32_t>(),
                                         wide ? nullptr : offsets.data<int32_t>(),
                                         wide ? offsets.data<int64_t>() : nullptr, options.hint};
  in.multiply(&chord_gemm_args::contiguous, routing, options);
}

void require_blocks(const Tensor& tensor, int64_t experts, int64_t max_m, int64_t columns) {
  if (tensor.dimensions() == 3) {
    tensor.require_shape({experts, max_m, columns});
  } else {
    tensor.require_shape({experts * max_m, columns});
  }
}

void masked(Object out, Object x, Object weight, Object masked_m_in, Object expected_m,
            Object batch_invariant, Object sm_limit, Object x_scale) {
  const Options options("expected_m", expected_m, batch_invariant, sm_limit);
  const Operands in("weight", weight, x, x_scale, out);
  const Tensor masked_m = in.packed.beside("masked_m", masked_m_in, {kInt32});
  const int experts = in.weights.experts;
  const int64_t max_m = in.x.dimensions() == 3 ? in.x.size(1) : in.x.size(0) / experts;
  require_blocks(in.x, experts, max_m, in.weights.k);
  require_blocks(in.out, experts, max_m, output_columns(in.weights));
  masked_m.require_shape({experts});

  const chord_masked_routing routing{max_m, masked_m.data<int32_t>(), options.hint};
  in.multiply(&chord_gemm_args::masked, routing, options);
}

/// 0 without `counts`.
int rows_of_each_expert(const Tensor& x, int rows, const Tensor& counts) {
  if (!counts.present()) return 0;
  const int experts = checked_size(counts.elements(), 1, CHORD_MAX_EXPERTS,
                                   fmt::format("the size of {}", counts.name()).c_str());
  if (rows % experts != 0)
    refuse("{} has {} rows, which {} experts cannot share evenly", x.name(), rows, experts);
  return rows / experts;
}

/// The caller has made both outputs, in the shape of x. The type of `out_in` says whether to reorder.
void quantize_rows(Object out_in, Object out_scale_in, Object x_in, Object x_scale_in, Object masked_m_in) {
  const Tensor x("x", x_in, {x_scale_in.is_none() ? kBfloat16 : kFloat8});
  const Tensor x_scale = x.optional_beside("x_scale", x_scale_in, {kFloat32});
  const Tensor masked_m = x.optional_beside("masked_m", masked_m_in, {kInt32});
  const Tensor out = x.beside("outputs", out_in, {kFloat8, kUint8});
  const Tensor out_scale = x.beside("the scales of outputs", out_scale_in, {kFloat32});
  const int rows = checked_size(out_scale.elements(), 0, CHORD_MAX_ROWS, "rows");
  const int width = checked_size(x.size(x.dimensions() - 1), 0, CHORD_MAX_DIMENSION, "the width of x");
  x.require_elements(int64_t{rows} * width);
  out.require_elements(x.elements());
  x_scale.require_elements(int64_t{rows} * scale_groups(width));
  const int max_m = rows_of_each_expert(x, rows, masked_m);

  const Call call(x);
  const chord_quantize_args args{
      sizeof(args), x.data(), x_scale.data<float>(),    out.data(), out_scale.data<float>(), rows,
      width,        max_m,    masked_m.data<int32_t>(), nullptr,    out.is(kUint8) ? 1 : 0};
  check(chord_quantize_rows(&args, x.stream()));
}

/// Applies the activation of `weight` to the result of a dense GEMM. The caller has made both tensors.
void activate(Object out_in, Object x_in, Object weight) {
  const chord_packed weights = described(weight);
  const Tensor x("x", x_in, {output_dtype(weights)});
  const Tensor out = x.beside("outputs", out_in, {output_dtype(weights)});
  x.require_shape({out.size(0), out.size(1) * (weights.gated != 0 ? 2 : 1)});

  const Call call(x);
  chord_row_args args{};
  args.size = sizeof(args);
  args.x = x.data();
  args.out = out.data();
  args.rows = args.out_rows = out.size(0);
  args.width = checked_size(out.size(1), 0, CHORD_MAX_DIMENSION, "the width of x");
  args.silu_mul = weights.gated;
  args.activation = weights.activation;
  args.in_fp16 = x.is(kFloat16) ? 1 : 0;
  check(chord_run_rows(&args, x.stream()));
}

}  // namespace

void define_launches(nb::module_& module) {
  import_torch();
  define(module, "pack", &pack);
  define(module, "indexed", &indexed);
  define(module, "contiguous", &contiguous);
  define(module, "masked", &masked);
  define(module, "quantize_rows", &quantize_rows);
  define(module, "activate", &activate);
  define_layer_launches(module);
  define_dense_launch(module);
}

}  // namespace chord::python
