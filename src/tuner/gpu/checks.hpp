// Row-by-row checks of an output. Each returns what is wrong, or an empty string.
#pragma once

#include <string>

#include "gpu/operands.hpp"

namespace chord {

void poison_output(Operands& operands);

/// What the plain GPU kernel makes of `x`.
DeviceBuffer reference_output(const DeviceWeights& weights, const DeviceBuffer& x, const Plan& plan);

/// The whole output against the plain GPU kernel, the rows that must stay untouched, and the guards.
class GpuCheck {
 public:
  GpuCheck(const Operands& operands, const Plan& plan);
  GpuCheck(DeviceBuffer reference, const std::vector<int>& expert_of_row, int columns, Tolerance tolerance);

  [[nodiscard]] std::string fault(const DeviceBuffer& out, const DeviceBuffer& workspace) const;
  [[nodiscard]] std::string fault(const Operands& operands) const {
    return fault(operands.out, operands.workspace);
  }

  /// The largest Tolerance::error() in the rows that belong to an expert.
  [[nodiscard]] float worst_error(const Operands& operands) const;

 private:
  [[nodiscard]] std::vector<float> row_errors(const DeviceBuffer& out) const;

  DeviceBuffer expert_of_row_;
  DeviceBuffer reference_;
  DeviceBuffer errors_;
  int columns_;
  Tolerance tolerance_;
};

/// Rows against the Eigen reference.
class CpuCheck {
 public:
  /// Of up to `experts` busy experts, up to `rows_per_expert` rows each; both are spread from first to last.
  CpuCheck(const Operands& operands, const Plan& plan, size_t experts = SIZE_MAX,
           size_t rows_per_expert = SIZE_MAX);
  [[nodiscard]] std::string fault(const Operands& operands) const;

 private:
  std::vector<int> rows_;
  std::vector<float> reference_;
};

}  // namespace chord
