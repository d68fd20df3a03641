// The 16 bytes of a row that a thread moves at once.
#pragma once

#include "device/pipeline/shared_memory.hpp"

namespace chord {

struct alignas(16) Chunk {
  uint32_t pairs[kChunkValues / 2];
};

}  // namespace chord
