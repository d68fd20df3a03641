#include "gpu/gemm_rig.hpp"

#include <algorithm>

namespace chord {

GemmRig::GemmRig(const Scenario& scenario, WeightCache& weights, Launcher launcher)
    : launcher_(std::move(launcher)),
      weights_(weights.get(scenario.problem.experts, scenario.problem.n, scenario.problem.k,
                           {scenario.problem.format})) {
  for (const Draw& draw : scenario.draws) plans_.emplace_back(scenario.plan(draw));
  renew_operands();
}

void GemmRig::renew_operands() {
  const auto largest =
      std::ranges::max_element(plans_, {}, [](const DevicePlan& d) { return d.host().output_rows(); });
  operands_.emplace(*weights_, largest->host());
}

const GpuCheck& GemmRig::reference() {
  return reference_ ? *reference_ : reference_.emplace(operands(), plans_.back().host());
}

void GemmRig::run(size_t draw, const Schedule& schedule) const {
  launcher_(operands(), plans_.at(draw), schedule);
}

std::string GemmRig::fault(const Schedule& schedule) {
  const GpuCheck& whole = reference();
  poison_output(operands_.value());
  run(plans_.size() - 1, schedule);
  std::string found = whole.fault(operands());
  if (!found.empty()) renew_operands();
  return found;
}

std::vector<std::pair<const DeviceWeights*, Work>> GemmRig::work(size_t draw) const {
  return {{weights_.get(), work_of(plans_.at(draw).host(), weights_->packed())}};
}

float GemmRig::worst_error(const Call& call) {
  poison_output(operands_.value());
  check_cuda(cudaDeviceSynchronize(), "poisoning the output");
  call();
  return reference().worst_error(operands());
}

}  // namespace chord
