// A register as two BF16 numbers, and back.
#pragma once

#include <cuda_bf16.h>

#include "base/arithmetic.hpp"
#include "ptx/shared.cuh"

namespace chord {

CHORD_HOST_DEVICE __nv_bfloat162 as_pair(uint32_t word) { return *reinterpret_cast<__nv_bfloat162*>(&word); }
CHORD_HOST_DEVICE uint32_t as_word(__nv_bfloat162 pair) { return *reinterpret_cast<uint32_t*>(&pair); }
CHORD_HOST_DEVICE uint32_t round_pair(float low, float high) {
  return as_word(__floats2bfloat162_rn(low, high));
}

}  // namespace chord
