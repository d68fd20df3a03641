// Another library to compare with. Its driver, peers/NAME_driver.py, runs it in a process of its own.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "bench/rounds.hpp"
#include "gpu/gemm_rig.hpp"
#include "worker/child.hpp"

namespace chord {

struct PeerKind {
  const char* name;
  const char* title;
  const char* package;  // for pip
  const char* colour;   // in plots
  bool (*serves)(int format);
};

constexpr bool is_in_fp8(int format) { return kFormats.at(format).rows == RowType::kFp8; }

inline constexpr std::array kPeers{
    PeerKind{"cutlass", "CUTLASS", "vllm", "#e69f00",
             [](int format) { return format == format_named("int4-g128-fp8"); }},
    PeerKind{"humming", "Humming", "'humming-kernels[cu13]'", "#d55e00", [](int) { return true; }},
    PeerKind{"humming_rows", "Humming with a scale for each row", "'humming-kernels[cu13]'", "#cc79a7",
             is_in_fp8},
    PeerKind{"marlin", "Marlin", "vllm", "#009e73", [](int format) { return !is_in_fp8(format); }},
};

const PeerKind& peer_named(const std::string& name);

struct PeerResult {
  std::string schedule;
  int64_t hint = 0;  // the row count that it was given
  double error = 0;  // of its worst value, in units of chord's tolerance
  Timing time;
};

/// Every failure is a CHORD_UNSUPPORTED_DEVICE that says how to install the peer.
class Peer {
 public:
  /// A peer may round partial sums to BF16, which chord's own tolerance does not allow for.
  static constexpr float kToleranceFactor = 32;

  /// `command` starts the driver.
  Peer(const PeerKind& kind, const std::vector<std::string>& command);

  [[nodiscard]] const PeerKind& kind() const { return *kind_; }
  [[nodiscard]] const std::string& version() const { return version_; }

  /// Compiles the kernels for all these, side by side.
  void prepare(const std::vector<Scenario>& scenarios);

  /// Gives it the operands of the scenario that `rig` holds, and checks its output. Where its driver offers
  /// several schedules, it gets the fastest. The result has no time yet.
  PeerResult load(GemmRig& rig, const Scenario& scenario);

  /// As Timer::sustained_us().
  double sustained_us(double seconds);

  /// Must come before the rig goes.
  void release();

 private:
  [[noreturn]] void fail(const std::string& reason) const;
  Message ask(const std::string& request, Message arguments = Message::object());
  PeerResult run(GemmRig& rig, const Scenario& scenario, const Message& choice);

  const PeerKind* kind_;
  std::optional<Child> child_;
  std::string version_;
};

}  // namespace chord
