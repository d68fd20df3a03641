// Finds the compiled kernels, and loads them onto a GPU.
#pragma once

#include "served/kernel_sets.hpp"

namespace chord {

inline constexpr std::array kBuiltArchs{
#include "built_archs.inc"
};

const void* entry_point(int kernel_set, const Variant& variant);

/// Loads a set and the kernels that follow from its rows' type into the current context, so that no launch
/// has to.
void load_kernel_set(int kernel_set, int arch);

/// The same, unless an earlier call of this has done so on the current device.
void load_kernel_set_once(int kernel_set, int arch);

/// Loads the first set, and the kernels that route a layer.
void load_kernels(int arch);

}  // namespace chord
