// A register as two BF16 numbers, and back.
#pragma once

#include <cuda_bf16.h>

#include "ptx/shared.cuh"

namespace chord {

CHORD_DEVICE __nv_bfloat162 as_pair(uint32_t word) { return *reinterpret_cast<__nv_bfloat162*>(&word); }
CHORD_DEVICE uint32_t as_word(__nv_bfloat162 pair) { return *reinterpret_cast<uint32_t*>(&pair); }

}  // namespace chord
