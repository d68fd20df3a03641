// The launches of a layer and of a block.
#include <algorithm>

#include "launches.hpp"
#include "operands.hpp"

namespace chord::python {
namespace {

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
    if (x_scale.size(1) > 1 && !x.is(kUint8)) {
      x_scale_group = kScaleGroup;
      x_scale.require_shape({tokens, scale_groups(hidden)});
    } else {
      require_order();
      x_scale.require_elements(tokens);
    }
    map.require_shape({std::max<int64_t>(map.elements(), 1)});
  }

  /// `args` has the routing. With `block`, it may return CHORD_DECLINED.
  chord_status run(Call& call, chord_layer_args args, const Options& options,
                   const chord_block_args* block = nullptr) const {
    args.size = sizeof(args);
    args.x = x.data();
    args.x_scale = x_scale.data<float>();
    args.x_scale_group = x_scale_group;
    args.x_reordered = x.is(kUint8) ? 1 : 0;
    args.out = out.data();
    args.tokens = tokens;
    args.expert_map = call.as(kInt32, map).data<int32_t>();
    args.global_experts = checked_size(map.elements(), 0, INT32_MAX, "the size of expert_map");
    args.expected_rows = options.hint;
    return call.run(options.context, [&](const chord_context* context) {
      return block != nullptr ? chord_run_block(&weights, &second, &args, block, context)
                              : chord_run_layer(&weights, &second, &args, context);
    });
  }

  Tensor down;
  Tensor map;
  int64_t tokens;
  chord_packed second;
  int x_scale_group = 0;
};

/// The routes of a layer with no router.
struct Routes {
  Routes(const Layer& in, Object ids_in, Object weights_in)
      : ids(in.packed.beside("topk_ids", ids_in, {kInt32, kInt64})),
        weights(in.packed.beside("topk_weights", weights_in, {kFloat32, kBfloat16, kFloat16})),
        top_k(static_cast<int>(std::clamp<int64_t>(ids.size(1), 1, CHORD_MAX_TOP_K))) {
    ids.require_shape({in.tokens, top_k});
    weights.require_shape({in.tokens, top_k});
  }

  chord_layer_args arguments(Call& call) const {
    chord_layer_args args{};
    args.top_k = top_k;
    args.topk_ids = ids.is(kInt32) ? ids.data<int32_t>() : nullptr;
    args.topk_ids64 = ids.is(kInt64) ? ids.data<int64_t>() : nullptr;
    args.topk_weights = call.as(kFloat32, weights).data<float>();
    return args;
  }

  Tensor ids;
  Tensor weights;
  int top_k;
};

void moe(Object out, Object x, Object w13, Object w2, Object ids, Object weights, Object map,
         Object expected_rows, Object batch_invariant, Object sm_limit, Object x_scale) {
  const Options options("expected_rows", expected_rows, batch_invariant, sm_limit);
  const Layer in(out, x, x_scale, w13, w2, map);
  const Routes routes(in, ids, weights);

  Call call(in.packed);
  in.run(call, routes.arguments(call), options);
}

/// `add_to_outputs` takes no arguments.
void moe_with_adapter(Object out, Object activations_in, Object outputs_in, Object factors_in, Object x,
                      Object w13, Object w2, Object ids, Object weights, Object map, Object added_in,
                      bool interleaved, Object add_to_outputs, Object expected_rows, Object batch_invariant) {
  const Options options("expected_rows", expected_rows, batch_invariant, nb::int_(0));
  const Layer in(out, x, nb::none(), w13, w2, map);
  const Routes routes(in, ids, weights);
  const auto of_routes = [&](const char* name, Object tensor, int64_t columns) {
    Tensor rows = in.packed.beside(name, tensor, {output_dtype(in.weights)});
    rows.require_shape({in.tokens, routes.top_k, columns});
    return rows;
  };
  const Tensor added = of_routes("gate_up_add", added_in, in.weights.n);
  const Tensor activations = of_routes("activations", activations_in, in.second.k);
  const Tensor outputs = of_routes("the routes' outputs", outputs_in, in.second.n);
  const Tensor factors = in.packed.beside("factors", factors_in, {kFloat32});
  factors.require_shape({in.tokens, routes.top_k});

  Call call(in.packed);
  auto callback = [&] { return call.survives([&] { add_to_outputs(); }); };
  const chord_adapter adapter{
      .size = sizeof(adapter),
      .gate_up_add = added.data(),
      .interleaved = interleaved ? 1 : 0,
      .activations = activations.data(),
      .outputs = outputs.data(),
      .factors = factors.data<float>(),
      .add_to_outputs = [](void* owner) { return (*static_cast<decltype(callback)*>(owner))() ? 0 : 1; },
      .owner = &callback};
  chord_layer_args args = routes.arguments(call);
  args.adapter = &adapter;
  in.run(call, args, options);
}

/// What a layer with a router takes, wherever its logits come from.
struct Router {
  Router(const Layer& in, Object ids_in, Object weights_in, Object top_k_in, Object bias_in,
         Object padding_in, Object add_in, double scale, bool softmax, Object normalize)
      : bias(in.packed.optional_beside("correction_bias", bias_in, {kFloat32, kBfloat16, kFloat16})),
        padding(in.packed.optional_beside("padding", padding_in, {kBool})),
        add(in.packed.optional_beside("add", add_in, {output_dtype(in.weights)})),
        ids(in.packed.optional_beside("topk_ids", ids_in, {kInt32})),
        weights(in.packed.optional_beside("topk_weights", weights_in, {kFloat32})),
        experts(in.map.present() ? in.map.elements() : in.weights.experts),
        top_k(static_cast<int>(integer("top_k", top_k_in, 1, std::min<int64_t>(CHORD_MAX_TOP_K, experts)))),
        routes(in.tokens * top_k) {
    bias.require_shape({experts});
    padding.require_shape({in.tokens});
    add.require_shape({in.tokens, in.weights.k});
    ids.require_shape({in.tokens, top_k});
    weights.require_shape({in.tokens, top_k});
    rule.size = sizeof(rule);
    rule.scoring = softmax ? CHORD_SCORING_SOFTMAX : CHORD_SCORING_SIGMOID;
    rule.unnormalized = flag("normalize", normalize) ? 0 : 1;
    rule.scale = scale;
  }

  /// `logits` may be absent.
  chord_layer_args arguments(Call& call, const Tensor& logits) {
    void* spare = call.allocate(8 * routes);  // for the ids, then the weights
    rule.logits = logits.is(kBfloat16) ? nullptr : call.as(kFloat32, logits).data<float>();
    rule.logits_bf16 = logits.is(kBfloat16) ? logits.data() : nullptr;
    rule.correction_bias = call.as(kFloat32, bias).data<float>();
    rule.padding = padding.data<uint8_t>();
    rule.topk_ids = ids.present() ? ids.data<int32_t>() : static_cast<int32_t*>(spare);
    rule.topk_weights = weights.present() ? weights.data<float>() : static_cast<float*>(spare) + routes;
    chord_layer_args args{};
    args.top_k = top_k;
    args.router = &rule;
    args.add = add.data();
    return args;
  }

  Tensor bias;
  Tensor padding;
  Tensor add;
  Tensor ids;
  Tensor weights;
  int64_t experts;
  int top_k;
  int64_t routes;
  chord_router rule{};
};

void moe_from_logits(Object out, Object ids, Object weights, Object x, Object w13, Object w2,
                     Object logits_in, Object top_k, Object map, Object bias, Object padding, Object add,
                     double scale, bool softmax, Object normalize, Object expected_rows,
                     Object batch_invariant, Object sm_limit, Object x_scale) {
  const Options options("expected_rows", expected_rows, batch_invariant, sm_limit);
  const Layer in(out, x, x_scale, w13, w2, map);
  const Tensor logits = in.packed.beside("logits", logits_in, {kFloat32, kBfloat16, kFloat16});
  Router router(in, ids, weights, top_k, bias, padding, add, scale, softmax, normalize);
  logits.require_shape({in.tokens, router.experts});

  Call call(in.packed);
  in.run(call, router.arguments(call, logits), options);
}

/// Whether it has run. With `is_logits`, `router_in` is not the router's weights but their result.
bool block_in_one_launch(Object out, Object ids, Object weights, Object shared_out_in, Object x, Object w13,
                         Object w2, Object router_in, bool is_logits, bool rounds_logits, Object top_k,
                         Object map, Object bias, Object padding, double scale, bool softmax,
                         Object normalize, Object gate_up_in, Object down_in, Object gate_in,
                         bool even_if_slower, Object sm_limit) {
  const Options options("expected_rows", nb::int_(0), nb::bool_(false), sm_limit);
  const Layer in(out, x, nb::none(), w13, w2, map);
  const Dtype dtype = output_dtype(in.weights);
  const Tensor logits = in.packed.optional_beside("logits", is_logits ? router_in : nb::none(),
                                                  {kFloat32, kBfloat16, kFloat16});
  const Tensor matrix = is_logits ? logits : in.packed.beside("router", router_in, {dtype});
  const Tensor gate_up = in.packed.optional_beside("the shared gate_up", gate_up_in, {dtype});
  const Tensor down = in.packed.optional_beside("the shared down", down_in, {dtype});
  const Tensor gate = in.packed.optional_beside("shared_gate", gate_in, {dtype});
  const Tensor shared_out = in.packed.optional_beside("the shared output", shared_out_in, {dtype});
  Router router(in, ids, weights, top_k, bias, padding, nb::none(), scale, softmax, normalize);
  const int hidden = in.weights.k;
  const int64_t width = down.size(1);
  matrix.require_shape({is_logits ? in.tokens : router.experts, is_logits ? router.experts : hidden});
  down.require_shape({hidden, width});
  gate_up.require_shape({in.weights.gated != 0 ? 2 * width : width, hidden});
  gate.require_elements(hidden);
  shared_out.require_shape({in.tokens, hidden});

  Call call(in.packed);
  const chord_block_args block{.size = sizeof(block),
                               .router_weights = is_logits ? nullptr : matrix.data(),
                               .shared_gate_up = gate_up.data(),
                               .shared_down = down.data(),
                               .shared_gate = gate.data(),
                               .shared_out = shared_out.data(),
                               .shared_width = width,
                               .rounds_logits = rounds_logits ? 1 : 0,
                               .even_if_slower = even_if_slower ? 1 : 0};
  return in.run(call, router.arguments(call, logits), options, &block) == CHORD_OK;
}

}  // namespace

void define_layer_launches(nb::module_& module) {
  define(module, "moe", &moe);
  define(module, "moe_with_adapter", &moe_with_adapter);
  define(module, "moe_from_logits", &moe_from_logits);
  define(module, "block_in_one_launch", &block_in_one_launch);
}

}  // namespace chord::python
