// Compiled once for each kernel set and each entry of kVariants. CHORD_SET and CHORD_VARIANT are their
// indices.
#include <type_traits>

#include "epilogue/general.cuh"
#include "epilogue/plain.cuh"
#include "formats/formats.hpp"
#include "gemm/kernel.cuh"
#include "math/mma_policy.cuh"
#include "math/wgmma_policy.cuh"

namespace chord {

template <>
const void* kernel_entry<CHORD_SET, CHORD_VARIANT>() {
  constexpr KernelSet kSet = kKernelSets[CHORD_SET];
  static_assert(is_compiled(kVariants[CHORD_VARIANT], kSet.format));
  using Math = std::conditional_t<kVariants[CHORD_VARIANT].math == CHORD_MATH_WGMMA, WgmmaPolicy, MmaPolicy>;
  using Epilogue = std::conditional_t<kSet.general, GeneralEpilogue, PlainEpilogue>;
  return reinterpret_cast<const void*>(
      &moe_gemm<Config<CHORD_VARIANT, FormatAt<kSet.format>, Epilogue>, Math>);
}

}  // namespace chord
