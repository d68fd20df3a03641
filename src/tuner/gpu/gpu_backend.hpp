// The backend that runs in this process.
#pragma once

#include <optional>

#include "gpu/checks.hpp"
#include "gpu/timer.hpp"
#include "search/backend.hpp"

namespace chord {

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

  /// For the benchmark: the loaded scenario's parts.
  [[nodiscard]] const Operands& operands() const { return operands_.value(); }
  [[nodiscard]] const DevicePlan& plan() const { return plans_.at(0); }
  Timer& timer() { return timer_; }

  /// Of the output that `call` writes for the last draw, from whichever process.
  float worst_error(const Call& call);

 private:
  void renew_operands();
  [[nodiscard]] std::vector<Call> calls(const Schedule& schedule) const;

  Card card_;
  Launcher launcher_;
  Timer timer_;
  std::optional<DeviceWeights> weights_;
  std::vector<DevicePlan> plans_;
  std::optional<Operands> operands_;
  std::optional<GpuCheck> check_;
};

}  // namespace chord
