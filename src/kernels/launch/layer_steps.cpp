#include "launch/layer_steps.hpp"

#include "base/cuda_launch.hpp"
#include "device/layer/kernels.hpp"
#include "launch/quantize_launch.hpp"
#include "served/shapes.hpp"

namespace chord {

int64_t expected_rows(const LayerCall& layer) {
  const int64_t routes = layer.tokens * layer.top_k;
  if (layer.expected_rows > 0 || layer.expert_map == nullptr) return hint_or(layer.expected_rows, routes);
  return hint_or((routes * layer.down.experts + layer.global_experts - 1) / layer.global_experts, routes);
}

RouterParams router_params(const LayerCall& layer) {
  const chord_router& rule = layer.rule;
  return {.logits = rule.logits,
          .logits_bf16 = static_cast<const uint16_t*>(rule.logits_bf16),
          .bias = rule.correction_bias,
          .padding = rule.padding,
          .ids = rule.topk_ids,
          .weights = rule.topk_weights,
          .tokens = static_cast<int>(layer.tokens),
          .experts = id_count(layer),
          .top_k = layer.top_k,
          .scale = rule.scale != 0 ? static_cast<float>(rule.scale) : 1,
          .softmax = rule.scoring == CHORD_SCORING_SOFTMAX,
          .normalizes = rule.unnormalized == 0};
}

LayerSteps::LayerSteps(const LayerCall& layer, void* scratch, const Device& device, void* partials)
    : layer_(layer),
      routes_(static_cast<int>(layer.tokens * layer.top_k)),
      choices_{layer.topk_ids, layer.topk_ids64, layer.expert_map, id_count(layer), layer.down.experts},
      layout_(layer),
      scratch_(static_cast<uint8_t*>(scratch)),
      partials_(partials),
      target_(&device.target) {}

void LayerSteps::run(const Schedule& gate_up_schedule, const Schedule& down_schedule) const {
  const bool sorted = routes_ > kSmallBatchRows;
  if (layer_.router != nullptr) choose_experts();
  if (sorted) sort();
  quantize_x(sorted, true);
  gate_up(gate_up_schedule, activations(), sorted, Link::kAfterRouting);
  quantize_activations(sorted, true);
  down(down_schedule, sorted, Link::kAfterRows);
  sum(true);
}

void LayerSteps::run_adapted(const Schedule& gate_up_schedule, const Schedule& down_schedule) const {
  if (layer_.router != nullptr) choose_experts();
  sort();
  LayerSteps plain = *this;
  plain.layer_.gate_up.gated = 0;
  plain.layer_.gate_up.activation = {};
  plain.gate_up(gate_up_schedule, plain_sums(), true, Link::kAfterRouting);
  adapt();
  down(down_schedule, true, Link::kAfterRows);
  if (const int32_t result = layer_.products.add_to_outputs(layer_.products.owner); result != 0)
    refuse("adapter.add_to_outputs returned {}", result);
  sum(false);
}

void LayerSteps::adapt() const {
  const chord_adapter& adapter = layer_.products;
  AdaptParams params{.sums = plain_sums(),
                     .added = adapter.gate_up_add,
                     .sorted_ids = sorted_ids(),
                     .slots = offsets() + layer_.down.experts,
                     .weights = layer_.topk_weights,
                     .by_slot = activations(),
                     .by_route = adapter.activations,
                     .factors = adapter.factors,
                     .chunks = layer_.down.k / kChunkValues,
                     .gated = layer_.gate_up.gated != 0,
                     .interleaved = adapter.interleaved != 0,
                     .gate = Gate::of(layer_.gate_up.activation)};
  const int64_t blocks =
      (int64_t{routes_} * params.chunks + AdaptParams::kThreads - 1) / AdaptParams::kThreads;
  launch_kernel({adapt_entry(row_type(layer_.down)), static_cast<int>(blocks), AdaptParams::kThreads, 0,
                 layer_.context.stream, true},
                &params);
}

void LayerSteps::choose_experts() const {
  RouterParams params = router_params(layer_);
  launch_kernel({choose_experts_entry(params.experts), ceil_div(params.tokens, kRouterWarps),
                 32 * kRouterWarps, 0, layer_.context.stream, true},
                &params);
}

void LayerSteps::sort() const {
  const auto [blocks, warp_shift] = sort_grid(routes_);
  SortParams params{choices_, routes_, warp_shift, offsets(), sorted_ids()};
  launch_kernel({sort_routes_entry(), blocks, SortParams::kThreads, 0, layer_.context.stream, false},
                &params);
}

// The sort is an ordinary launch, so x is ready when that starts.
void LayerSteps::quantize_x(bool sorted, bool starts_early) const {
  if (!quantizes_x()) return;
  launch_quantize({layer_.x, layer_.x_scale, scratch_ + layout_.x.codes, scales_of(layout_.x), nullptr,
                   nullptr, static_cast<int>(layer_.tokens), layer_.down.n, 0, sorted},
                  reorders_rows(layer_.gate_up), target_->sms, layer_.context.stream, starts_early);
}

// A small batch has no count of its local rows. The others hold anything, and no output depends on them.
void LayerSteps::quantize_activations(bool sorted, bool starts_early) const {
  if (!has_fp8_rows()) return;
  const chord_packed& down = layer_.down;
  const WarmPieces next = warm_pieces(down.data, packed_bytes(down), expected_rows(layer_) / down.experts,
                                      quantize_blocks(routes_, target_->sms));
  launch_quantize({activations(), nullptr, scratch_ + layout_.down_rows.codes, scales_of(layout_.down_rows),
                   nullptr, sorted ? offsets() + down.experts : nullptr, routes_, down.k, 0, false, next},
                  reorders_rows(down), target_->sms, layer_.context.stream, starts_early);
}

void LayerSteps::gate_up(const Schedule& schedule, void* out, bool sorted, Link link) const {
  RoutedRows routed = rows(sorted);
  routed.input_rows = static_cast<int>(layer_.tokens);
  routed.routing.top_k = Divisor::of(layer_.top_k);
  routed.routing.gathers = true;
  const GemmCall gemm = quantizes_x()
                            ? gemm_of(layer_.gate_up, layout_.x, out)
                            : GemmCall{layer_.gate_up, layer_.x, out, layer_.context, layer_.x_scale};
  launch(gemm, routed, schedule, *target_, link, partials_);
}

void LayerSteps::down(const Schedule& schedule, bool sorted, Link link) const {
  RoutedRows routed = rows(sorted);
  routed.routing.scatters = true;
  const float* weights = weighs_in_gemm(row_type(layer_.down)) ? layer_.topk_weights : nullptr;
  const GemmCall gemm = has_fp8_rows()
                            ? gemm_of(layer_.down, layout_.down_rows, route_outputs())
                            : GemmCall{layer_.down, activations(), route_outputs(), layer_.context, weights};
  launch(gemm, routed, schedule, *target_, link, partials_);
}

void LayerSteps::sum(bool starts_early) const {
  const int chunks = layer_.down.n / kChunkValues;
  SumParams params{choices_,
                   layer_.topk_weights,
                   route_outputs(),
                   layer_.out,
                   layer_.top_k,
                   chunks,
                   ceil_div(chunks, SumParams::kThreads),
                   layer_.add};
  const int blocks = static_cast<int>(layer_.tokens) * params.blocks_per_token;
  const void* entry = sum_entry(output_type(row_type(layer_.down)), layer_.add != nullptr);
  launch_kernel({entry, blocks, SumParams::kThreads, 0, layer_.context.stream, starts_early}, &params);
}

RoutedRows LayerSteps::rows(bool sorted) const {
  RoutingParams r{};
  r.kind = sorted ? RoutingParams::Kind::kOffsets64 : RoutingParams::Kind::kChoices;
  r.slots = routes_;
  r.sorted_ids = sorted_ids();
  r.bounds = offsets();
  r.choices = choices_;
  return {r, routes_, routes_, expected_rows(layer_)};
}

GemmCall LayerSteps::gemm_of(const chord_packed& weights, const LayerScratch::QuantizedRows& x,
                             void* out) const {
  return {weights, scratch_ + x.codes, out, layer_.context, scales_of(x)};
}

}  // namespace chord
