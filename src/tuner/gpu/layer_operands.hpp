// The operands of a whole layer, and its two references.
#pragma once

#include "gpu/checks.hpp"
#include "launch/layer_steps.hpp"
#include "reference/tolerance.hpp"
#include "resolver/entry.hpp"

namespace chord {

struct LayerShape {
  int experts;
  int hidden;
  int width;

  static LayerShape of(const Problem& p, bool down, bool gated) {
    return down ? LayerShape{p.experts, p.n, p.k} : LayerShape{p.experts, p.k, gated ? p.n / 2 : p.n};
  }
  friend auto operator<=>(const LayerShape&, const LayerShape&) = default;
};

/// A routing as a router gives it, with made-up weights.
struct LayerRouting {
  /// With more experts in all than are local, remote routes go through an expert map.
  LayerRouting(Routing routing, int total_experts);
  explicit LayerRouting(const Draw& draw) : LayerRouting(draw_routing(draw), draw.total_experts) {}

  [[nodiscard]] int tokens() const { return static_cast<int>(host.expert_of_route.size()) / host.top_k; }

  /// As the indexed GEMM of that projection would take it.
  [[nodiscard]] Plan plan(bool down) const;

  Routing host;
  DeviceBuffer ids;
  DeviceBuffer weights;
  DeviceBuffer expert_map;
};

struct LayerOperands {
  /// Random activations, and buffers of exactly the size that so many tokens need. `recipe` is gate_up's.
  LayerOperands(const LayerShape& shape, const Recipe& recipe, WeightCache& cache, int tokens, int top_k);

  [[nodiscard]] LayerCall call(const LayerRouting& routing) const;

  /// With no routing yet.
  [[nodiscard]] LayerCall call(int tokens, int top_k, const DeviceBuffer& expert_map) const;

  /// The output, and the rows between the steps, so that a step that writes nothing shows.
  void poison();

  /// With so many times a layer's slack.
  [[nodiscard]] GpuCheck gpu_check(const LayerRouting& routing, float times = 1) const;

  std::shared_ptr<const DeviceWeights> gate_up;
  std::shared_ptr<const DeviceWeights> down;
  DeviceBuffer x;
  DeviceBuffer out;
  DeviceBuffer workspace;
};

void launch_layer(const LayerCall& call);

/// The first tokens against the Eigen reference.
class LayerCpuCheck {
 public:
  LayerCpuCheck(const LayerOperands& layer, const LayerRouting& routing, int most_tokens);
  [[nodiscard]] std::string fault(const LayerOperands& layer) const;

 private:
  std::vector<std::vector<float>> rows_;
};

}  // namespace chord
