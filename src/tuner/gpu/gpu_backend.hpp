// The backend that runs in this process.
#pragma once

#include <map>
#include <memory>

#include "gpu/gemm_rig.hpp"
#include "gpu/timer.hpp"
#include "search/backend.hpp"

namespace chord {

/// Makes it the current GPU. Throws CHORD_UNSUPPORTED_DEVICE if there is no such.
void select_device(int ordinal);

/// Throws CHORD_UNSUPPORTED_DEVICE if there is no usable GPU.
Card current_card();

class GpuBackend : public Backend {
 public:
  explicit GpuBackend(Launcher launcher = launch_schedule);

  Card card() override { return card_; }
  Clocks clocks() override;
  void load(const Scenario& scenario) override;
  Trial try_candidate(const Schedule& schedule) override;
  std::vector<Times> race(const std::vector<Schedule>& schedules, double seconds) override;
  Times floors(double seconds) override;

  /// For the benchmark. gemm() is the loaded scenario, which must not be a layer.
  GemmRig& gemm() { return dynamic_cast<GemmRig&>(*rig_); }
  WeightCache& weights() { return weights_; }
  Timer& timer() { return timer_; }

  /// What cuBLAS sustains, measured once for each type.
  double tflops(RowType type);

 private:
  [[nodiscard]] std::vector<Call> calls(const Schedule& schedule) const;

  Card card_;
  Launcher launcher_;
  Timer timer_;
  WeightCache weights_;
  std::unique_ptr<Rig> rig_;
  Problem problem_{};
  size_t draws_ = 0;
  std::map<RowType, double> tflops_;
};

}  // namespace chord
