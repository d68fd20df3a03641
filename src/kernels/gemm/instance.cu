// Compiled once for each format and each entry of kVariants, with CHORD_FORMAT and CHORD_VARIANT as their
// indices.
#include <type_traits>

#include "epilogue/activations.cuh"
#include "formats/formats.hpp"
#include "gemm/kernel.cuh"
#include "math/mma_policy.cuh"
#include "math/wgmma_policy.cuh"

namespace chord {

template <>
const void* kernel_entry<CHORD_FORMAT, CHORD_VARIANT>() {
  using Math = std::conditional_t<kVariants[CHORD_VARIANT].math == CHORD_MATH_WGMMA, WgmmaPolicy, MmaPolicy>;
  using C = Config<CHORD_VARIANT, FormatAt<CHORD_FORMAT>, PlainEpilogue>;
  return reinterpret_cast<const void*>(&moe_gemm<C, Math>);
}

}  // namespace chord
