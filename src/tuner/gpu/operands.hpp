// The activations, output and workspace of a GEMM.
#pragma once

#include <functional>

#include "gpu/device_plan.hpp"
#include "gpu/weights.hpp"

namespace chord {

struct Operands {
  /// Random activations, and buffers of exactly the size that the plan needs.
  Operands(const DeviceWeights& device_weights, const Plan& largest, uint64_t seed = 7);

  /// After a change to `x`. For FP8 it rounds them, and makes the rows that the GEMM takes.
  void update_rows();

  /// As chord's GEMM takes them.
  [[nodiscard]] const DeviceBuffer& rows() const;

  [[nodiscard]] GemmCall gemm(const Options& options = {}) const;

  const DeviceWeights* weights;
  DeviceBuffer x;      // in the type of the output
  DeviceBuffer fp8_x;  // with the next, the same values; both are empty for 16-bit rows
  DeviceBuffer x_scale;
  DeviceBuffer reordered_x;  // fp8_x, for weights that need it so
  DeviceBuffer out;
  DeviceBuffer workspace;
};

/// For a call of this schedule, or with null the resolver's, on the SMs that this process may use.
Options timed_options(const chord_schedule* schedule);

/// On the default stream.
chord_context context_of(const Options& options, const DeviceBuffer& workspace);

/// Launches one schedule on the default stream. Tests put faulty kernels in its place.
using Launcher = std::function<void(const Operands&, const DevicePlan&, const chord_schedule&)>;

void launch_schedule(const Operands& operands, const DevicePlan& plan, const chord_schedule& schedule);

}  // namespace chord
