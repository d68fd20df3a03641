// The installed Humming, run by peers/humming_driver.py in a process of its own.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gpu/gemm_rig.hpp"
#include "worker/child.hpp"

namespace chord {

struct PeerResult {
  std::string schedule;
  int64_t hint = 0;  // the row count that it was given
  double error = 0;  // of its worst value, in units of chord's tolerance
  double us = 0;
};

/// Every failure is a CHORD_UNSUPPORTED_DEVICE that says how to install Humming.
class Humming {
 public:
  /// Humming may round partial sums to BF16, which chord's own tolerance does not allow for.
  static constexpr float kToleranceFactor = 32;

  /// `command` starts the driver.
  explicit Humming(const std::vector<std::string>& command);

  [[nodiscard]] const std::string& version() const { return version_; }

  /// Gives Humming the operands of the scenario that `rig` holds, and checks its output. Of the row
  /// counts that a caller could know, it gets the one with which it is fastest. The result has no time yet.
  PeerResult load(GemmRig& rig, const Scenario& scenario);

  /// As Timer::sustained_us().
  double sustained_us(double seconds);

  /// Must come before the rig goes.
  void release();

 private:
  Message ask(const std::string& request, Message arguments = Message::object());
  PeerResult run(GemmRig& rig, const Scenario& scenario, const Message& schedule, int64_t hint);

  std::optional<Child> child_;
  std::string version_;
};

}  // namespace chord
