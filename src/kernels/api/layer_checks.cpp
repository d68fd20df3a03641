#include "api/layer_checks.hpp"

#include "api/router.hpp"
#include "device/rows/quantize_rows.hpp"
#include "served/activation.hpp"
#include "served/shapes.hpp"

namespace chord {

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
  if (layer.x_scale != nullptr && layer.x_scale_group == 0) {
    check_row_order(first, layer.x_reordered);
  } else if (layer.x_reordered != 0) {
    refuse("x_reordered is only for FP8 rows with one scale each");
  }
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

size_t workspace_bytes(int sms, int routes, const LayerScratch& scratch) {
  return WorkspaceLayout(sms, routes).bytes + LayerScratch::kAlignment + scratch.bytes;
}

const Device& checked_device(const LayerCall& layer, int routes, std::initializer_list<Buffer> dense,
                             const Buffer& shared_out) {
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
  const auto check_apart_from_inputs = [&](const Buffer& written) {
    check_apart(written, inputs);
    check_apart(written, dense);
  };
  check_pointers(inputs);
  check_pointers(dense);
  check_pointers({weights, ids, shared_out});
  check_apart_from_inputs(out);  // x has been read by the time that out is written
  check_apart(out, {weights, ids});
  if (shared_out.pointer != nullptr) {
    check_apart_from_inputs(shared_out);
    check_apart(shared_out, {out, weights, ids});
  }
  if (layer.router != nullptr) {
    check_apart(ids, {x, weights});
    check_apart(weights, {x});
    for (const Buffer& written : {ids, weights}) check_apart_from_inputs(written);
  }

  const Device& device = current_device();
  if (layer.context.trust_pointers == 0) {
    check_residence({x, out, workspace, weights, ids, shared_out}, device.ordinal);
    check_residence(dense, device.ordinal);
    check_residence(inputs, device.ordinal);
  }
  const int sms = device.target.sms;
  const size_t needed = layer.context.allocate != nullptr ? WorkspaceLayout(sms, routes).partials_offset
                                                          : workspace_bytes(sms, routes, LayerScratch(layer));
  if (layer.context.workspace_bytes < needed)
    refuse("workspace_bytes is {}, but {} routes need {}", layer.context.workspace_bytes, routes, needed);
  workspace.bytes = static_cast<int64_t>(needed);
  check_apart(workspace, {x, out, weights, ids, shared_out});
  check_apart_from_inputs(workspace);
  return device;
}

}  // namespace chord
