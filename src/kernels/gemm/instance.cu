// Compiled once for each entry of kVariants, with CHORD_VARIANT set to its index.
#include <type_traits>

#include "gemm/kernel.cuh"
#include "math/mma_policy.cuh"
#include "math/wgmma_policy.cuh"

namespace chord {

template <>
const void* kernel_entry<CHORD_VARIANT>() {
  using Math = std::conditional_t<kVariants[CHORD_VARIANT].math == CHORD_MATH_WGMMA, WgmmaPolicy, MmaPolicy>;
  return reinterpret_cast<const void*>(&moe_gemm<Config<CHORD_VARIANT>, Math>);
}

}  // namespace chord
