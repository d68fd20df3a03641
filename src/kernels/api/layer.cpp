// The C API's layer calls: check the arguments, resolve both schedules, launch.
#include "api/buffers.hpp"
#include "api/router.hpp"
#include "api/structs.hpp"
#include "device/rows/quantize_rows.hpp"
#include "launch/layer_steps.hpp"
#include "served/activation.hpp"
#include "served/shapes.hpp"

namespace chord {
namespace {

void check_shapes(const LayerCall& layer) {
  const chord_packed& first = layer.gate_up;
  const chord_packed& second = layer.down;
  check_weights(first);
  check_weights(second);
  if (with_finest_groups(static_cast<int>(first.format)) !=
      with_finest_groups(static_cast<int>(second.format)))
    refuse("gate_up and down must have the same format");
  check_takes_row_scales(first, layer.x_scale);
  if (layer.x_scale_group != 0 && (layer.x_scale_group != QuantizeParams::kGroup || layer.x_scale == nullptr))
    refuse("x_scale_group is {}, but must be 0, or {} with an x_scale", layer.x_scale_group,
           QuantizeParams::kGroup);
  if (first.gated == 0 && has_gate(first.activation))
    refuse("gate_up must be packed as gated, or have ReLU squared");
  if (second.gated != 0) refuse("down must not be packed as gated");
  if (!is_plain(second.activation)) refuse("down must have no activation");
  if (second.experts != first.experts || second.n != first.k || second.k != output_columns(first)) {
    refuse("down is {} experts of {} x {}, but gate_up needs {} of {} x {}", second.experts, second.n,
           second.k, first.experts, first.k, output_columns(first));
  }
  check_range(layer.context.sm_limit, 0, INT32_MAX, "context.sm_limit");
  if (layer.expert_map != nullptr) check_range(layer.global_experts, 1, INT32_MAX, "global_experts");
}

/// With room to align the scratch.
size_t workspace_bytes(int sms, int routes, const LayerScratch& scratch) {
  return WorkspaceLayout(sms, routes).bytes + LayerScratch::kAlignment + scratch.bytes;
}

void report_workspace(const chord_packed& down, int64_t tokens, int top_k, size_t* bytes) {
  problem_of(CHORD_LAYOUT_LAYER, down);
  const int routes = checked_routes(tokens, top_k);
  check_multiple(down.n, packed::kGroupK, CHORD_MAX_DIMENSION, "hidden");
  check_multiple(down.k, packed::kGroupK, CHORD_MAX_DIMENSION / 2, "width");
  size_t& result = require(bytes, "bytes");
  result = workspace_bytes(current_device().target.sms, routes,
                           LayerScratch(tokens, routes, down.n, down.k, row_type(down)));
}

const Device& checked_device(const LayerCall& layer, int routes, bool allocates) {
  if ((layer.topk_ids == nullptr) == (layer.topk_ids64 == nullptr))
    refuse("give exactly one of topk_ids and topk_ids64");
  const Buffer ids = layer.topk_ids != nullptr
                         ? Buffer{layer.topk_ids, 4, "topk_ids", int64_t{4} * routes}
                         : Buffer{layer.topk_ids64, 8, "topk_ids64", int64_t{8} * routes};
  const Buffer weights{layer.topk_weights, 4, "topk_weights", int64_t{4} * routes};
  const Buffer out{layer.out, 16, "out", 2 * layer.tokens * layer.down.n};
  const Buffer x{layer.x, 16, "x", layer.x_scale != nullptr ? out.bytes / 2 : out.bytes};
  const int row_scales = layer.x_scale_group != 0 ? ceil_div(layer.down.n, QuantizeParams::kGroup) : 1;
  Buffer workspace{layer.context.workspace, 16, "workspace", 0};
  const RouterInputs router(layer);
  const std::initializer_list<Buffer> inputs{
      {layer.gate_up.data, 16, "gate_up.data", packed_bytes(layer.gate_up)},
      {layer.down.data, 16, "down.data", packed_bytes(layer.down)},
      {layer.expert_map, 4, "expert_map", int64_t{4} * layer.global_experts, true},
      {layer.add != layer.out ? layer.add : nullptr, 16, "add", out.bytes, true},
      {layer.x_scale, 4, "x_scale", 4 * layer.tokens * row_scales, true},
      router.logits,
      router.bias,
      router.padding};
  check_pointers({x, out, workspace});
  check_pointers(inputs);
  check_pointers({weights, ids});
  check_apart(out, inputs);  // x has been read by the time that out is written
  check_apart(out, {weights, ids});
  if (layer.router != nullptr) {
    check_apart(ids, {x, weights});
    check_apart(weights, {x});
    for (const Buffer& written : {ids, weights}) check_apart(written, inputs);
  }

  const Device& device = current_device();
  if (layer.context.trust_pointers == 0) {
    check_residence({x, out, workspace, weights, ids}, device.ordinal);
    check_residence(inputs, device.ordinal);
  }
  const int sms = device.target.sms;
  const size_t needed = allocates ? WorkspaceLayout(sms, routes).partials_offset
                                  : workspace_bytes(sms, routes, LayerScratch(layer));
  if (layer.context.workspace_bytes < needed)
    refuse("workspace_bytes is {}, but {} routes need {}", layer.context.workspace_bytes, routes, needed);
  workspace.bytes = static_cast<int64_t>(needed);
  check_apart(workspace, {x, out, weights, ids});
  check_apart(workspace, inputs);
  return device;
}

void run_layer(LayerCall layer) {
  check_shapes(layer);
  if (layer.router != nullptr) adopt_router(layer);
  const int routes = checked_routes(layer.tokens, layer.top_k);
  if (routes == 0) return;
  check_matrix(routes, std::max(layer.down.n, layer.down.k), "the routes' outputs");
  const Device& device = checked_device(layer, routes, layer.context.allocate != nullptr);
  const int sms = device.target.sms;

  const auto schedule_of = [&](const chord_packed& weights, const chord_schedule* given) {
    return device.resolver
        .resolve(problem_of(CHORD_LAYOUT_LAYER, weights), expected_rows(layer),
                 Options::of(layer.context, given))
        .schedule;
  };
  const Schedule first = schedule_of(layer.gate_up, layer.context.schedule);
  const Schedule second = schedule_of(layer.down, layer.context.down_schedule);

  if (layer.context.allocate != nullptr) {
    const size_t rows = LayerScratch::aligned(LayerScratch(layer).bytes);
    const size_t partials = std::max(partials_bytes(first, routes, sms), partials_bytes(second, routes, sms));
    auto* memory = static_cast<uint8_t*>(borrow(layer.context, rows + partials));
    LayerSteps(layer, memory, device, memory + rows).run(first, second);
  } else {
    const auto start = reinterpret_cast<uintptr_t>(layer.context.workspace);
    const size_t offset = LayerScratch::aligned(start + WorkspaceLayout(sms, routes).bytes) - start;
    LayerSteps(layer, static_cast<uint8_t*>(layer.context.workspace) + offset, device).run(first, second);
  }
}

}  // namespace
}  // namespace chord

chord_status chord_layer_workspace_bytes(const chord_packed* down, int64_t max_tokens, int32_t top_k,
                                         size_t* bytes) {
  return chord::guarded(
      [&] { chord::report_workspace(chord::accept(down, "down"), max_tokens, top_k, bytes); });
}

chord_status chord_run_layer(const chord_packed* gate_up, const chord_packed* down,
                             const chord_layer_args* args, const chord_context* context) {
  using chord::accept;
  return chord::guarded([&] {
    chord::run_layer(
        {accept(args, "args"), accept(gate_up, "gate_up"), accept(down, "down"), accept(context, "context")});
  });
}
