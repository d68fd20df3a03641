#include <cuda_bf16.h>

#include "gpu/kernels.hpp"

namespace chord {
namespace {

constexpr int kBlocks = 4096, kThreads = 256;

/// SplitMix64's finaliser, so that a value depends on its seed and position alone.
__device__ float uniform(uint64_t seed, uint64_t position) {
  uint64_t v = seed * 0xd1342543de82ef95 + (position + 1) * 0x9e3779b97f4a7c15;
  v = (v ^ v >> 30) * 0xbf58476d1ce4e5b9;
  v = (v ^ v >> 27) * 0x94d049bb133111eb;
  return (static_cast<float>(v >> 41) + 0.5F) * 0x1p-23F;
}

__device__ float normal(uint64_t seed, uint64_t position) { return normcdfinvf(uniform(seed, position)); }

__global__ void activations(uint16_t* x, size_t count, uint64_t seed) {
  for (size_t i = blockIdx.x * kThreads + threadIdx.x; i < count; i += kBlocks * kThreads) {
    x[i] = __bfloat16_as_ushort(__float2bfloat16(normal(seed, i)));
  }
}

// Codes are bell-shaped around zero, as a quantiser leaves them, and all sixteen occur.
__global__ void weights(uint32_t* words, uint16_t* scales, size_t word_count, uint64_t seed) {
  for (size_t i = blockIdx.x * kThreads + threadIdx.x; i < word_count; i += kBlocks * kThreads) {
    uint32_t word = 0;
    for (int j = 0; j < 8; ++j)
      word |= min(15, max(0, 8 + __float2int_rn(3 * normal(seed, 8 * i + j)))) << 4 * j;
    words[i] = word;
    if (i % 4 == 0) scales[i / 4] = __bfloat16_as_ushort(__float2bfloat16(0.004F * (1 + uniform(~seed, i))));
  }
}

}  // namespace

void fill_activations(uint16_t* x, size_t count, uint64_t seed) {
  activations<<<kBlocks, kThreads>>>(x, count, seed);
}

void fill_weights(uint32_t* words, uint16_t* scales, size_t weight_count, uint64_t seed) {
  weights<<<kBlocks, kThreads>>>(words, scales, weight_count / 8, seed);
}

}  // namespace chord
