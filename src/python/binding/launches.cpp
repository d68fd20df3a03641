// Each launch checks its tensors against one another, and only then asks for their GPU.
#include "launches.hpp"

#include <algorithm>

#include "call.hpp"
#include "weights.hpp"

namespace chord::python {
namespace {

using Object = nb::handle;

constexpr int kScaleGroup = 128;  // of FP8 rows with several scales

constexpr int scale_groups(int width) { return (width + kScaleGroup - 1) / kScaleGroup; }

int checked_size(int64_t size, int low, int high, const char* name) {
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
        x(packed.beside("x", x_in,
                        {may_quantize && x_scale_in.is_none() ? output_dtype(weights) : row_dtype(weights)})),
        x_scale(packed.optional_beside("x_scale", x_scale_in, {kFloat32})),
        out(packed.beside("outputs", out_in, {output_dtype(weights)})) {
    if (x.is(kFloat8) && !x_scale.present()) refuse("x is FP8, and so needs an x_scale");
    if (!x.is(kFloat8) && x_scale.present()) refuse("x_scale is given, but {} is not packed for FP8", name);
  }

  template <class Routing>
  void multiply(const Routing* chord_gemm_args::*layout, const Routing& routing,
                const Options& options) const {
    x_scale.require_elements(x.elements() / weights.k);
    chord_gemm_args args{sizeof(args), x.data(), out.data(),           nullptr,
                         nullptr,      nullptr,  x_scale.data<float>()};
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
      "FP8 rounds the weights in {} of {} groups, each by at most 2^-13 of its channel's largest scale",
      rounded_groups, scale.elements());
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

/// What a layer takes, wherever its routing comes from.
struct Layer : Operands {
  Layer(Object out_in, Object x_in, Object x_scale_in, Object w13, Object w2, Object map_in)
      : Operands("w13", w13, x_in, x_scale_in, out_in,
                 /*may_quantize=*/true),
        down(packed.beside("w2", data_of(w2), {kUint8})),
        map(packed.optional_beside("expert_map", map_in, {kInt32, kInt64})),
        tokens(x.size(0)),
        second(weights_of(down, w2)) {
    const int hidden = weights.k;
    if (second.experts != weights.experts || second.n != hidden || second.k != output_columns(weights)) {
      refuse("w2 has shape [{}, {}, {}], but w13 needs [{}, {}, {}]", second.experts, second.n, second.k,
             weights.experts, hidden, output_columns(weights));
    }
    x.require_shape({tokens, hidden});
    out.require_shape({tokens, hidden});
    if (x_scale.size(1) > 1) {
      x_scale_group = kScaleGroup;
      x_scale.require_shape({tokens, scale_groups(hidden)});
    } else {
      x_scale.require_elements(tokens);
    }
    map.require_shape({std::max<int64_t>(map.elements(), 1)});
  }

  /// `args` has the routing.
  void run(Call& call, chord_layer_args args, const Options& options) const {
    args.size = sizeof(args);
    args.x = x.data();
    args.x_scale = x_scale.data<float>();
    args.x_scale_group = x_scale_group;
    args.out = out.data();
    args.tokens = tokens;
    args.expert_map = call.as(kInt32, map).data<int32_t>();
    args.global_experts = checked_size(map.elements(), 0, INT32_MAX, "the size of expert_map");
    args.expected_rows = options.hint;
    call.run(options.context, [&](const chord_context* context) {
      return chord_run_layer(&weights, &second, &args, context);
    });
  }

  Tensor down;
  Tensor map;
  int64_t tokens;
  chord_packed second;
  int x_scale_group = 0;
};

void moe(Object out, Object x, Object w13, Object w2, Object ids_in, Object weights_in, Object map,
         Object expected_rows, Object batch_invariant, Object sm_limit, Object x_scale) {
  const Options options("expected_rows", expected_rows, batch_invariant, sm_limit);
  const Layer in(out, x, x_scale, w13, w2, map);
  const Tensor ids = in.packed.beside("topk_ids", ids_in, {kInt32, kInt64});
  const Tensor weights = in.packed.beside("topk_weights", weights_in, {kFloat32, kBfloat16, kFloat16});
  chord_layer_args args{};
  args.top_k = static_cast<int>(std::clamp<int64_t>(ids.size(1), 1, CHORD_MAX_TOP_K));
  ids.require_shape({in.tokens, args.top_k});
  weights.require_shape({in.tokens, args.top_k});

  Call call(in.packed);
  args.topk_ids = ids.is(kInt32) ? ids.data<int32_t>() : nullptr;
  args.topk_ids64 = ids.is(kInt64) ? ids.data<int64_t>() : nullptr;
  args.topk_weights = call.as(kFloat32, weights).data<float>();
  in.run(call, args, options);
}

void moe_from_logits(Object out, Object ids_in, Object weights_in, Object x, Object w13, Object w2,
                     Object logits_in, Object top_k_in, Object map, Object bias_in, Object padding_in,
                     Object add_in, double scale, bool softmax, Object normalize, Object expected_rows,
                     Object batch_invariant, Object sm_limit, Object x_scale) {
  const Options options("expected_rows", expected_rows, batch_invariant, sm_limit);
  const Layer in(out, x, x_scale, w13, w2, map);
  const Tensor logits = in.packed.beside("logits", logits_in, {kFloat32, kBfloat16, kFloat16});
  const Tensor bias = in.packed.optional_beside("correction_bias", bias_in, {kFloat32, kBfloat16, kFloat16});
  const Tensor padding = in.packed.optional_beside("padding", padding_in, {kBool});
  const Tensor add = in.packed.optional_beside("add", add_in, {output_dtype(in.weights)});
  const Tensor ids = in.packed.optional_beside("topk_ids", ids_in, {kInt32});
  const Tensor weights = in.packed.optional_beside("topk_weights", weights_in, {kFloat32});
  const int64_t experts = in.map.present() ? in.map.elements() : in.weights.experts;
  const auto top_k =
      static_cast<int>(integer("top_k", top_k_in, 1, std::min<int64_t>(CHORD_MAX_TOP_K, experts)));
  logits.require_shape({in.tokens, experts});
  bias.require_shape({experts});
  padding.require_shape({in.tokens});
  add.require_shape({in.tokens, in.weights.k});
  ids.require_shape({in.tokens, top_k});
  weights.require_shape({in.tokens, top_k});
  const bool normalizes = flag("normalize", normalize);

  Call call(in.packed);
  const int64_t routes = in.tokens * top_k;
  void* spare = call.allocate(8 * routes);  // for the ids, then the weights
  const chord_router router{
      .size = sizeof(router),
      .logits = logits.is(kBfloat16) ? nullptr : call.as(kFloat32, logits).data<float>(),
      .logits_bf16 = logits.is(kBfloat16) ? logits.data() : nullptr,
      .correction_bias = call.as(kFloat32, bias).data<float>(),
      .padding = padding.data<uint8_t>(),
      .topk_ids = ids.present() ? ids.data<int32_t>() : static_cast<int32_t*>(spare),
      .topk_weights = weights.present() ? weights.data<float>() : static_cast<float*>(spare) + routes,
      .scoring = softmax ? CHORD_SCORING_SOFTMAX : CHORD_SCORING_SIGMOID,
      .unnormalized = normalizes ? 0 : 1,
      .scale = scale};
  chord_layer_args args{};
  args.top_k = top_k;
  args.router = &router;
  args.add = add.data();
  in.run(call, args, options);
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

/// The caller has made both outputs, in the shape of x.
void quantize_rows(Object out_in, Object out_scale_in, Object x_in, Object x_scale_in, Object masked_m_in) {
  const Tensor x("x", x_in, {x_scale_in.is_none() ? kBfloat16 : kFloat8});
  const Tensor x_scale = x.optional_beside("x_scale", x_scale_in, {kFloat32});
  const Tensor masked_m = x.optional_beside("masked_m", masked_m_in, {kInt32});
  const Tensor out = x.beside("outputs", out_in, {kFloat8});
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
      width,        max_m,    masked_m.data<int32_t>(), nullptr};
  check(chord_quantize_rows(&args, x.stream()));
}

template <class>
constexpr auto kMayBeNone = nb::arg().none();

/// Lets None through, so that a tensor's own check names it.
template <class... Arguments>
void define(nb::module_& module, const char* name, void (*launch)(Arguments...)) {
  module.def(name, launch, kMayBeNone<Arguments>...);
}

}  // namespace

void define_launches(nb::module_& module) {
  import_torch();
  define(module, "pack", &pack);
  define(module, "indexed", &indexed);
  define(module, "contiguous", &contiguous);
  define(module, "masked", &masked);
  define(module, "moe", &moe);
  define(module, "moe_from_logits", &moe_from_logits);
  define(module, "quantize_rows", &quantize_rows);
}

}  // namespace chord::python
