// Puts a kernel together from its policies. The build writes the files that instantiate this.
#pragma once

#include <type_traits>

#include "device/epilogue/general.cuh"
#include "device/epilogue/plain.cuh"
#include "device/gemm/instances.hpp"
#include "device/gemm/kernel.cuh"
#include "device/math/mma_policy.cuh"
#include "device/math/wgmma_policy.cuh"
#include "formats/formats.hpp"

namespace chord {

template <int kSet, int kVariant>
const void* kernel_entry() {
  constexpr KernelSet kKind = kKernelSets[kSet];
  using Math = std::conditional_t<kVariants[kVariant].math == CHORD_MATH_WGMMA, WgmmaPolicy, MmaPolicy>;
  using Epilogue = std::conditional_t<kKind.general, GeneralEpilogue, PlainEpilogue>;
  return reinterpret_cast<const void*>(&moe_gemm<Config<kVariant, FormatAt<kKind.format>, Epilogue>, Math>);
}

}  // namespace chord
