// Which compiled kernels serve which weights, and loading them onto a GPU.
#pragma once

#include <algorithm>

#include "pipeline/variants.hpp"

namespace chord {

inline bool has_kernels(int format) {
  return std::ranges::count(kKernelSets, format, &KernelSet::format) != 0;
}

/// The index in kKernelSets. Refuses weights whose kernels this build leaves out.
int kernel_set_for(int format, const chord_activation& activation, bool has_bias);
int kernel_set_for(const chord_packed& weights);

const void* entry_point(int kernel_set, const Variant& variant);

/// Loads a set and the kernels that follow from its rows' type into the current context, so that no launch
/// has to.
void load_kernel_set(int kernel_set, int arch);

/// The same, unless an earlier call of this has done so on the current device.
void load_kernel_set_once(int kernel_set, int arch);

/// Loads the first set, and the kernels that route a layer.
void load_kernels(int arch);

}  // namespace chord
