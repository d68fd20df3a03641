// A scenario on the GPU: its operands, its routing draws and its reference.
#pragma once

#include <string>
#include <vector>

#include "gpu/floor.hpp"
#include "resolver/schedule.hpp"

namespace chord {

class Rig {
 public:
  Rig() = default;
  Rig(const Rig&) = delete;
  Rig& operator=(const Rig&) = delete;
  virtual ~Rig() = default;

  /// Launches on the default stream.
  virtual void run(size_t draw, const Schedule& schedule) const = 0;

  /// Runs the last draw, and returns what is wrong with the whole output, if anything. Whatever else a faulty
  /// schedule broke does not count against the next.
  virtual std::string fault(const Schedule& schedule) = 0;

  /// Of each GEMM that a call runs.
  [[nodiscard]] virtual std::vector<std::pair<const DeviceWeights*, Work>> work(size_t draw) const = 0;
};

}  // namespace chord
