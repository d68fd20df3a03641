// The GEMM kernels that this build has.
#pragma once

#include "device/pipeline/variants.hpp"

namespace chord {

/// The variants, compiled for one format and one epilogue.
struct KernelSet {
  int format;
  bool general;
};

inline constexpr std::array kKernelSets{
#include "kernel_sets.inc"
};

/// The entry point of kVariants[kVariant] in kKernelSets[kSet].
template <int kSet, int kVariant>
const void* kernel_entry();

}  // namespace chord
