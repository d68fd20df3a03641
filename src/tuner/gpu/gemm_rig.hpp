// The rig of one GEMM.
#pragma once

#include <optional>

#include "gpu/checks.hpp"
#include "gpu/rig.hpp"
#include "workload/scenario.hpp"

namespace chord {

class GemmRig : public Rig {
 public:
  GemmRig(const Scenario& scenario, WeightCache& weights, Launcher launcher);

  void run(size_t draw, const Schedule& schedule) const override;
  std::string fault(const Schedule& schedule) override;
  [[nodiscard]] std::vector<std::pair<const DeviceWeights*, Work>> work(size_t draw) const override;

  [[nodiscard]] const Operands& operands() const { return operands_.value(); }
  [[nodiscard]] const DevicePlan& plan() const { return plans_.at(0); }

  /// Of the output that `call` writes for the last draw, from whichever process.
  float worst_error(const Call& call);

 private:
  void renew_operands();
  const GpuCheck& reference();

  Launcher launcher_;
  std::shared_ptr<const DeviceWeights> weights_;
  std::vector<DevicePlan> plans_;
  std::optional<Operands> operands_;
  std::optional<GpuCheck> reference_;  // made on first use: a race needs none
};

}  // namespace chord
