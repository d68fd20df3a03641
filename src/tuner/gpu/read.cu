#include "gpu/kernels.hpp"

namespace chord {
namespace {

constexpr int kThreads = 256, kLoadsPerThread = 8;

__global__ void read(const uint4* memory, size_t count, uint32_t* sink) {
  uint32_t digest = 0;
#pragma unroll
  for (int i = 0; i < kLoadsPerThread; ++i) {
    const size_t at = (size_t{blockIdx.x} * kLoadsPerThread + i) * kThreads + threadIdx.x;
    if (at < count) {
      const uint4 v = __ldcs(memory + at);
      digest ^= v.x ^ v.y ^ v.z ^ v.w;
    }
  }
  if (digest == 0x9e3779b9) *sink = digest;  // keeps the loads alive
}

}  // namespace

void read_memory(const void* memory, size_t bytes, uint32_t* sink) {
  const size_t count = bytes / sizeof(uint4);
  read<<<count / (kThreads * kLoadsPerThread) + 1, kThreads>>>(static_cast<const uint4*>(memory), count,
                                                               sink);
}

}  // namespace chord
