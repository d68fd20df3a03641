// The C API's layer calls: check the arguments, resolve both schedules, launch.
#include "api/arguments.hpp"
#include "api/layer_steps.hpp"
#include "api/workspace.hpp"

namespace chord {
namespace {

void check_shapes(const chord_layer& layer) {
  const chord_weights& first = layer.gate_up;
  const chord_weights& second = layer.down;
  check_weights(first);
  check_weights(second);
  if (first.gated == 0) refuse("gate_up must be packed as gated");
  if (second.gated != 0) refuse("down must not be packed as gated");
  if (second.experts != first.experts || second.n != first.k || 2 * second.k != first.n) {
    refuse("down is {} experts of {} x {}, but gate_up needs {} of {} x {}", second.experts, second.n,
           second.k, first.experts, first.k, first.n / 2);
  }
  check_range(layer.options.sm_limit, 0, INT32_MAX, "options.sm_limit");
  if (layer.expert_map != nullptr) check_range(layer.global_experts, 1, INT32_MAX, "global_experts");
}

const Device& checked_device(const chord_layer& layer) {
  if ((layer.topk_ids == nullptr) == (layer.topk_ids64 == nullptr))
    refuse("give exactly one of topk_ids and topk_ids64");
  const Buffer ids = layer.topk_ids != nullptr ? Buffer{layer.topk_ids, 4, "topk_ids"}
                                               : Buffer{layer.topk_ids64, 8, "topk_ids64"};
  const std::initializer_list<Buffer> buffers{
      {layer.gate_up.data, 16, "gate_up.data"},
      {layer.down.data, 16, "down.data"},
      {layer.x, 16, "x"},
      {layer.out, 16, "out"},
      {layer.workspace, 16, "workspace"},
      {layer.topk_weights, 4, "topk_weights"},
      ids,
      layer.expert_map != nullptr ? Buffer{layer.expert_map, 4, "expert_map"} : ids};
  check_pointers(buffers);
  const Device& device = current_device();
  if (layer.options.trust_pointers == 0) check_residence(buffers, device.ordinal);
  return device;
}

/// With room to align the scratch.
size_t workspace_bytes(int sms, int routes, int hidden, int width) {
  return WorkspaceLayout(sms, routes).bytes + LayerScratch::kAlignment +
         LayerScratch(routes, hidden, width).bytes;
}

}  // namespace

void run_layer(const chord_layer& layer, void* scratch) {
  check_shapes(layer);
  const int routes = checked_routes(layer.tokens, layer.top_k);
  if (routes == 0) return;
  const int hidden = layer.down.n;
  const int width = layer.down.k;
  check_matrix(routes, std::max(hidden, width), "the routes' outputs");
  const Device& device = checked_device(layer);

  if (scratch == nullptr) {
    if (const size_t needed = workspace_bytes(device.target.sms, routes, hidden, width);
        layer.workspace_bytes < needed)
      refuse("workspace_bytes is {}, but {} routes need {}", layer.workspace_bytes, routes, needed);
    const auto start = reinterpret_cast<uintptr_t>(layer.workspace);
    const size_t offset =
        LayerScratch::aligned(start + WorkspaceLayout(device.target.sms, routes).bytes) - start;
    scratch = static_cast<uint8_t*>(layer.workspace) + offset;
  }

  const auto schedule_of = [&](const chord_weights& weights, const chord_schedule* given) {
    chord_options options = layer.options;
    options.schedule = given;
    return device.resolver
        .resolve({CHORD_LAYOUT_LAYER, weights.experts, weights.n, weights.k}, expected_rows(layer), options)
        .schedule;
  };
  LayerSteps(layer, scratch, device)
      .run(schedule_of(layer.gate_up, layer.options.schedule), schedule_of(layer.down, layer.down_schedule));
}

}  // namespace chord

chord_status chord_moe_workspace_bytes(int64_t max_tokens, int32_t top_k, int32_t hidden, int32_t width,
                                       size_t* bytes) {
  return chord::guarded([&] {
    const int routes = chord::checked_routes(max_tokens, top_k);
    chord::check_multiple(hidden, chord::packed::kGroupK, CHORD_MAX_DIMENSION, "hidden");
    chord::check_multiple(width, chord::packed::kGroupK, CHORD_MAX_DIMENSION / 2, "width");
    size_t& result = chord::require(bytes, "bytes");
    result = chord::workspace_bytes(chord::current_device().target.sms, routes, hidden, width);
  });
}

chord_status chord_moe(const chord_layer* layer) {
  return chord::guarded([&] { chord::run_layer(chord::require(layer, "layer"), nullptr); });
}
