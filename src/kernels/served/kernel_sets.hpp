// Which compiled kernels serve which weights.
#pragma once

#include <algorithm>

#include "device/gemm/instances.hpp"

namespace chord {

inline bool has_kernels(int format) {
  return std::ranges::count(kKernelSets, format, &KernelSet::format) != 0;
}

/// The index in kKernelSets. Refuses weights whose kernels this build leaves out.
int kernel_set_for(int format, const chord_activation& activation, bool has_bias);
int kernel_set_for(const chord_packed& weights);

}  // namespace chord
