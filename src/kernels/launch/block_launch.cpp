#include "launch/block_launch.hpp"

#include "base/cuda_launch.hpp"
#include "base/error.hpp"
#include "launch/loading.hpp"

namespace chord {
namespace {

BlockShape shape_of(const LayerCall& layer, const chord_block_args& block) {
  return {.format = static_cast<int>(layer.down.format),
          .experts = layer.down.experts,
          .all_experts = id_count(layer),
          .top_k = layer.top_k,
          .hidden = layer.down.n,
          .width = layer.down.k,
          .shared_width = static_cast<int>(block.shared_width),
          .gated = layer.gate_up.gated != 0,
          .has_router = block.router_weights != nullptr};
}

BlockPlan plan_of(const LayerCall& layer, const chord_block_args& block, const Target& target) {
  if (layer.context.batch_invariant != 0) decline("one launch is not batch-invariant");
  if (layer.gate_up.format != layer.down.format) decline("one launch needs one group size");
  return {shape_of(layer, block), layer.tokens, target.arch, target.sms_within(layer.context.sm_limit),
          block.shared_gate != nullptr};
}

void set_weights(block::PackedMatrix& matrix, const chord_packed& weights) {
  matrix.weights = static_cast<const uint8_t*>(weights.data);
  matrix.slice = slice_of(weights);
}

}  // namespace

BlockLaunch::BlockLaunch(const LayerCall& layer, const chord_block_args& block, const Device& device)
    : layer_(&layer),
      block_(&block),
      target_(&device.target),
      shape_(shape_of(layer, block)),
      plan_(plan_of(layer, block, device.target)) {}

void* BlockLaunch::scratch_in_workspace() const {
  const size_t offset = WorkspaceLayout(target_->sms, 1).partials_offset;
  if (layer_->context.workspace_bytes < offset + scratch_bytes()) decline("the workspace is too small");
  return static_cast<uint8_t*>(layer_->context.workspace) + offset;
}

void BlockLaunch::run(void* scratch) {
  const LayerCall& layer = *layer_;
  const auto values = [](const void* pointer) { return static_cast<const uint16_t*>(pointer); };
  block::Params& p = plan_.params;
  plan_.set_rows(layer.x, scratch);
  p.rule = router_params(layer);
  p.expert_map = layer.expert_map;
  p.rounds_logits = block_->rounds_logits != 0;
  p.dense[block::kRouter].weights = values(block_->router_weights);
  p.dense[block::kRouter].last_row = values(block_->shared_gate);
  p.dense[block::kSharedGateUp].weights = values(block_->shared_gate_up);
  p.dense[block::kSharedDown].weights = values(block_->shared_down);
  set_weights(p.routed[block::kGateUp], layer.gate_up);
  set_weights(p.routed[block::kDown], layer.down);
  p.gate = Gate::of(layer.gate_up.activation);
  p.add = values(layer.add);
  p.out = static_cast<uint16_t*>(layer.out);
  p.shared_out = static_cast<uint16_t*>(block_->shared_out);
  p.arrivals = static_cast<uint32_t*>(layer.context.workspace);

  const int kernel_set = kernel_set_for(layer.gate_up);
  if (kernel_set != 0) load_kernel_set_once(kernel_set, target_->arch);
  launch_kernel({.entry = block::entry_of(shape_.format),
                 .blocks = p.ctas.value,
                 .threads = block::kThreads,
                 .shared_bytes = plan_.shared_bytes,
                 .stream = layer.context.stream,
                 .starts_early = false,
                 .cooperative = true},
                &p);
}

}  // namespace chord
