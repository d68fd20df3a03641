// The arithmetic rate that NVIDIA's own dense GEMMs sustain on random data, at the card's power limit.
#pragma once

#include "base/row_type.hpp"
#include "gpu/timer.hpp"

namespace chord {

/// Of cuBLAS in 16 bits, and of cuBLASLt in FP8.
double sustained_tflops(Timer& timer, RowType type);

}  // namespace chord
