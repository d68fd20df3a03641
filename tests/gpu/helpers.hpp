// Kernels that only tests need.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace chord {

/// Fills row r with (r % 7 + 1) * factor.
void fill_sevens(uint16_t* matrix, int64_t rows, int width, float factor);

/// Counts the values that differ from fill_sevens()'s.
void count_unlike_sevens(const uint16_t* matrix, int64_t rows, int width, float factor, unsigned* count);

/// In host memory that the GPU can reach.
struct Hold {
  volatile int started;
  volatile int release;
  volatile int timed_out;
};

/// Occupies `sms` whole SMs until released, or for five seconds.
void hold_sms(int sms, Hold* hold, cudaStream_t stream);

/// Kernels that misbehave. The one that hangs ends by itself after five seconds.
void store_to_nowhere();
void hang();
void ask_for_a_mebibyte_of_shared_memory();

}  // namespace chord
