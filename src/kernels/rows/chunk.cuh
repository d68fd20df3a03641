// The 16 bytes of a BF16 row that a thread moves at once.
#pragma once

#include <cuda_bf16.h>

#include "pipeline/shared_memory.hpp"

namespace chord {

struct alignas(16) Chunk {
  __nv_bfloat162 pairs[kChunkValues / 2];
};

}  // namespace chord
