// The rig of one projection inside a whole layer. The other projection runs what the resolver gives it.
#pragma once

#include <optional>

#include "gpu/layer_operands.hpp"
#include "gpu/rig.hpp"
#include "workload/scenario.hpp"

namespace chord {

class LayerRig : public Rig {
 public:
  LayerRig(const Scenario& scenario, WeightCache& weights);

  void run(size_t draw, const Schedule& schedule) const override;
  std::string fault(const Schedule& schedule) override;
  [[nodiscard]] std::vector<std::pair<const DeviceWeights*, Work>> work(size_t draw) const override;

 private:
  bool down_;
  LayerOperands layer_;
  std::vector<LayerRouting> routings_;
  std::optional<GpuCheck> reference_;
};

}  // namespace chord
