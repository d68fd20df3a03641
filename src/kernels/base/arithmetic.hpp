// Whole-number helpers for the host and the device.
#pragma once

#ifdef __CUDACC__
#define CHORD_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define CHORD_HOST_DEVICE inline
#endif

namespace chord {

CHORD_HOST_DEVICE constexpr int ceil_div(int value, int divisor) { return (value + divisor - 1) / divisor; }
CHORD_HOST_DEVICE constexpr int round_up(int value, int unit) { return ceil_div(value, unit) * unit; }

}  // namespace chord
