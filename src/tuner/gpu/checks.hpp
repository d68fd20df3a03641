// Row-by-row checks of an output. Each returns what is wrong, or an empty string.
#pragma once

#include <string>

#include "gpu/operands.hpp"

namespace chord {

void poison_output(Operands& operands);

/// The whole output against the plain GPU kernel, the rows that must stay untouched, and the guards.
class GpuCheck {
 public:
  GpuCheck(const Operands& operands, const Plan& plan);
  [[nodiscard]] std::string fault(const Operands& operands) const;

  /// The largest element_error() in the rows that belong to an expert.
  [[nodiscard]] float worst_error(const Operands& operands) const;

 private:
  [[nodiscard]] std::vector<float> row_errors(const Operands& operands) const;

  DeviceBuffer expert_of_row_;
  DeviceBuffer reference_;
  DeviceBuffer errors_;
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
