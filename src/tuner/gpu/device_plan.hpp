// A plan's arrays on the GPU, and the C API call that takes them.
#pragma once

#include "gpu/buffer.hpp"
#include "launch/gemm_launch.hpp"
#include "workload/plan.hpp"

namespace chord {

class DevicePlan {
 public:
  explicit DevicePlan(Plan plan);

  /// Overwrites the arrays where they are, as an engine does between graph replays.
  void replace(Plan plan);

  [[nodiscard]] const Plan& host() const { return plan_; }
  [[nodiscard]] chord_status call(const GemmCall& gemm) const;

 private:
  Plan plan_;
  DeviceBuffer sorted_ids_;
  DeviceBuffer num_tokens_padded_;
  DeviceBuffer labels_;
  DeviceBuffer bounds_;
};

}  // namespace chord
