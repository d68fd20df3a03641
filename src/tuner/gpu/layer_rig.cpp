#include "gpu/layer_rig.hpp"

#include <algorithm>

namespace chord {

LayerRig::LayerRig(const Scenario& scenario, WeightCache& weights)
    : down_(scenario.down),
      layer_(LayerShape::of(scenario.problem, down_, has_gate(scenario.activation)),
             Recipe::with_activation(scenario.problem.format, scenario.activation), weights,
             std::ranges::max(scenario.draws, {}, &Draw::tokens).tokens, scenario.draws.front().top_k),
      routings_(scenario.draws.begin(), scenario.draws.end()) {}

void LayerRig::run(size_t draw, const Schedule& schedule) const {
  LayerCall call = layer_.call(routings_.at(draw));
  (down_ ? call.context.down_schedule : call.context.schedule) = &schedule;
  launch_layer(call);
}

std::string LayerRig::fault(const Schedule& schedule) {
  const GpuCheck& whole = reference_ ? *reference_ : reference_.emplace(layer_.gpu_check(routings_.back()));
  layer_.poison();
  run(routings_.size() - 1, schedule);
  std::string found = whole.fault(layer_.out, layer_.workspace);
  if (!found.empty()) {
    layer_.out = DeviceBuffer(layer_.out.bytes());
    layer_.workspace = DeviceBuffer(layer_.workspace.bytes());
  }
  return found;
}

std::vector<std::pair<const DeviceWeights*, Work>> LayerRig::work(size_t draw) const {
  std::vector<std::pair<const DeviceWeights*, Work>> both;
  for (const bool down : {false, true}) {
    const DeviceWeights& weights = *(down ? layer_.down : layer_.gate_up);
    both.emplace_back(&weights, work_of(routings_.at(draw).plan(down), weights.packed()));
  }
  return both;
}

}  // namespace chord
