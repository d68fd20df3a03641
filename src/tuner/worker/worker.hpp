// A backend in a process of its own: a hung kernel or a poisoned CUDA context then costs one candidate.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "search/backend.hpp"
#include "worker/child.hpp"

namespace chord {

class WorkerBackend : public Backend {
 public:
  /// `command` must call serve(). A candidate that is silent for `patience` counts as hung.
  explicit WorkerBackend(std::vector<std::string> command,
                         std::chrono::milliseconds patience = std::chrono::seconds(30));

  Card card() override;
  Clocks clocks() override;
  void load(const Scenario& scenario) override;
  Trial try_candidate(const Schedule& schedule) override;
  std::vector<Times> race(const std::vector<Schedule>& schedules, double seconds) override;
  Times floors(double seconds) override;

 private:
  Message set_up(const Message& request);
  void reload();
  Message run(const Message& request);

  std::vector<std::string> command_;
  std::chrono::milliseconds patience_;
  std::optional<Child> child_;
  Message load_request_;  // repeated to a restarted worker
  bool loaded_ = false;
};

/// The worker's side: answers requests until the tuner goes away.
void serve(const std::function<std::unique_ptr<Backend>()>& make_backend);

}  // namespace chord
