// The frozen calls. Each fills the structs that can grow, and calls its counterpart.
#include "api/frozen.hpp"

#include "api/layer_steps.hpp"
#include "base/checks.hpp"

namespace chord {
namespace {

template <class Struct>
Struct sized() {
  Struct empty{};
  empty.size = sizeof(Struct);
  return empty;
}

template <class Call>
chord_context context_in(const Call& call) {
  chord_context context = upgraded(call.options);
  context.stream = call.stream;
  context.workspace = call.workspace;
  context.workspace_bytes = call.workspace_bytes;
  return context;
}

chord_packed packed_of(const chord_weights& weights) {
  auto packed = sized<chord_packed>();
  packed.data = weights.data;
  packed.bytes = weights.bytes;
  packed.experts = weights.experts;
  packed.n = weights.n;
  packed.k = weights.k;
  packed.gated = weights.gated;
  return packed;
}

LayerCall call_of(const chord_layer& layer) {
  LayerCall call{sized<chord_layer_args>(), packed_of(layer.gate_up), packed_of(layer.down),
                 context_in(layer)};
  call.x = layer.x;
  call.out = layer.out;
  call.tokens = layer.tokens;
  call.top_k = layer.top_k;
  call.topk_ids = layer.topk_ids;
  call.topk_ids64 = layer.topk_ids64;
  call.topk_weights = layer.topk_weights;
  call.expert_map = layer.expert_map;
  call.global_experts = layer.global_experts;
  call.expected_rows = layer.expected_rows;
  call.context.down_schedule = layer.down_schedule;
  return call;
}

chord_status pack_frozen(const chord_weights* weights, const void* codes, bool in_words, const void* scales,
                         int32_t group_size, chord_stream stream) {
  return guarded([&] {
    const chord_packed packed = packed_of(require(weights, "weights"));
    auto source = sized<chord_source>();
    source.codes = codes;
    source.scales = scales;
    source.group_size = group_size;
    source.in_words = in_words ? 1 : 0;
    check(chord_pack(&packed, &source, stream));
  });
}

template <class Routing>
chord_status multiply_frozen(const chord_gemm* gemm, const Routing* chord_gemm_args::*layout,
                             const Routing* routing) {
  return guarded([&] {
    const chord_packed weights = packed_of(require(gemm, "gemm").weights);
    const chord_context context = context_in(*gemm);
    auto args = sized<chord_gemm_args>();
    args.x = gemm->x;
    args.out = gemm->out;
    args.*layout = &require(routing, "routing");
    check(chord_run_gemm(&weights, &args, &context));
  });
}

}  // namespace

chord_context upgraded(const chord_options& options) {
  auto context = sized<chord_context>();
  context.schedule = options.schedule;
  context.sm_limit = options.sm_limit;
  context.batch_invariant = options.batch_invariant;
  context.check_routing = options.check_routing;
  context.trust_pointers = options.trust_pointers;
  return context;
}

}  // namespace chord

chord_status chord_packed_bytes(int32_t experts, int32_t n, int32_t k, size_t* bytes) {
  const chord_packed weights = chord::packed_of(chord_weights{nullptr, 0, experts, n, k, 0});
  return chord_packed_size(&weights, bytes);
}

chord_status chord_pack_codes(const chord_weights* weights, const uint8_t* codes, const void* scales,
                              int32_t group_size, chord_stream stream) {
  return chord::pack_frozen(weights, codes, false, scales, group_size, stream);
}

chord_status chord_pack_words(const chord_weights* weights, const int32_t* words, const void* scales,
                              int32_t group_size, chord_stream stream) {
  return chord::pack_frozen(weights, words, true, scales, group_size, stream);
}

chord_status chord_resolve(chord_layout layout, const chord_weights* weights, int64_t rows,
                           const chord_options* options, chord_resolution* resolution) {
  return chord::guarded([&] {
    const chord_packed packed = chord::packed_of(chord::require(weights, "weights"));
    const chord_context context = chord::upgraded(options != nullptr ? *options : chord_options{});
    chord::check(chord_choose(layout, &packed, rows, &context, resolution));
  });
}

chord_status chord_indexed(const chord_gemm* gemm, const chord_indexed_routing* routing) {
  return chord::multiply_frozen(gemm, &chord_gemm_args::indexed, routing);
}

chord_status chord_contiguous(const chord_gemm* gemm, const chord_contiguous_routing* routing) {
  return chord::multiply_frozen(gemm, &chord_gemm_args::contiguous, routing);
}

chord_status chord_masked(const chord_gemm* gemm, const chord_masked_routing* routing) {
  return chord::multiply_frozen(gemm, &chord_gemm_args::masked, routing);
}

chord_status chord_moe(const chord_layer* layer) {
  return chord::guarded([&] {
    const chord::LayerCall call = chord::call_of(chord::require(layer, "layer"));
    chord::check(chord_run_layer(&call.gate_up, &call.down, &call, &call.context));
  });
}

chord_status chord_map_rows(const chord_row_map* map) {
  return chord::guarded([&] {
    auto args = chord::sized<chord_row_args>();
    args.x = chord::require(map, "map").x;
    args.out = map->out;
    args.rows = map->rows;
    args.out_rows = map->out_rows;
    args.width = map->width;
    args.silu_mul = map->silu_mul;
    args.scatter = map->scatter;
    args.masked_m = map->masked_m;
    args.copies = map->copies;
    args.max_m = map->max_m;
    args.valid_rows = map->valid_rows;
    chord::check(chord_run_rows(&args, map->stream));
  });
}
