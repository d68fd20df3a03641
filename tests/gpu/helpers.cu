#include <cuda_bf16.h>

#include "helpers.hpp"

namespace chord {
namespace {

__device__ uint16_t seven(int64_t row, float factor) {
  return __bfloat16_as_ushort(__float2bfloat16(static_cast<float>(row % 7 + 1) * factor));
}

__global__ void fill(uint16_t* matrix, int width, float factor) {
  for (int i = threadIdx.x; i < width; i += blockDim.x)
    matrix[int64_t{blockIdx.x} * width + i] = seven(blockIdx.x, factor);
}

__global__ void count_unlike(const uint16_t* matrix, int width, float factor, unsigned* count) {
  for (int i = threadIdx.x; i < width; i += blockDim.x) {
    if (matrix[int64_t{blockIdx.x} * width + i] != seven(blockIdx.x, factor)) atomicInc(count, ~0U - 1);
  }
}

__device__ uint64_t nanoseconds() {
  uint64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__global__ void hold_sm(Hold* hold) {
  if (blockIdx.x == gridDim.x - 1) hold->started = 1;
  for (const uint64_t start = nanoseconds(); hold->release == 0; __nanosleep(10000)) {
    if (nanoseconds() - start > 5'000'000'000) {
      hold->timed_out = 1;
      return;
    }
  }
}

__global__ void sleep_five_seconds() {
  for (const uint64_t start = nanoseconds(); nanoseconds() - start < 5'000'000'000;) __nanosleep(10000);
}

}  // namespace

void store_to_nowhere() { fill<<<1, 1>>>(nullptr, 1, 1); }
void hang() { sleep_five_seconds<<<1, 1>>>(); }
void ask_for_a_mebibyte_of_shared_memory() { sleep_five_seconds<<<1, 1, 1 << 20>>>(); }

void fill_sevens(uint16_t* matrix, int64_t rows, int width, float factor) {
  fill<<<rows, 256>>>(matrix, width, factor);
}

void count_unlike_sevens(const uint16_t* matrix, int64_t rows, int width, float factor, unsigned* count) {
  count_unlike<<<rows, 256>>>(matrix, width, factor, count);
}

void hold_sms(int sms, Hold* hold, cudaStream_t stream) {
  int all_shared_memory = 0;
  cudaDeviceGetAttribute(&all_shared_memory, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0);
  cudaFuncSetAttribute(hold_sm, cudaFuncAttributeMaxDynamicSharedMemorySize, all_shared_memory);
  hold_sm<<<sms, 1, all_shared_memory, stream>>>(hold);
}

}  // namespace chord
