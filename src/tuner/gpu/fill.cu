#include <cuda_bf16.h>
#include <cuda_fp4.h>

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
__device__ uint32_t code_of(int format, float normal) {
  if (format == kInt4) return min(15, max(0, 8 + __float2int_rn(3 * normal)));
  return __nv_fp4_e2m1(2.2F * normal).__x;
}

// In every format, the weights' RMS is about 0.02.
__global__ void weights(CheckpointArrays w, int format, size_t word_count, uint64_t seed) {
  auto* bytes = static_cast<uint8_t*>(w.scales);
  for (size_t i = blockIdx.x * kThreads + threadIdx.x; i < word_count; i += kBlocks * kThreads) {
    uint32_t word = 0;
    for (int j = 0; j < 8; ++j) word |= code_of(format, normal(seed, 8 * i + j)) << 4 * j;
    w.words[i] = word;
    const float share = uniform(~seed, i);
    if (format == kInt4 && i % 4 == 0)
      static_cast<__nv_bfloat16*>(w.scales)[i / 4] = __float2bfloat16(0.004F * (1 + share));
    if (format == kMxfp4 && i % 4 == 0) bytes[i / 4] = 119 + static_cast<int>(3 * share);    // 2^-8 to 2^-6
    if (format == kNvfp4 && i % 2 == 0) bytes[i / 2] = 0x68 + static_cast<int>(23 * share);  // 64 to 448
  }
}

__global__ void channel_terms(CheckpointArrays w, size_t channels, int channels_per_scale, uint64_t seed) {
  for (size_t i = blockIdx.x * kThreads + threadIdx.x; i < channels; i += kBlocks * kThreads) {
    if (w.global_scale != nullptr)
      w.global_scale[i] = 3e-5F * (1 + uniform(seed + 1000, i / channels_per_scale));
    if (w.bias != nullptr) w.bias[i] = 0.25F * normal(seed + 2000, i);
  }
}

}  // namespace

void fill_activations(uint16_t* x, size_t count, uint64_t seed) {
  activations<<<kBlocks, kThreads>>>(x, count, seed);
}

void fill_weights(const CheckpointArrays& arrays, const Recipe& recipe, const chord_packed& shape,
                  uint64_t seed) {
  const size_t channels = static_cast<size_t>(shape.experts) * shape.n;
  weights<<<kBlocks, kThreads>>>(arrays, recipe.format, channels * shape.k / 8, seed);
  // The peers, which get no gated weights, take only one global scale for each expert.
  channel_terms<<<kBlocks, kThreads>>>(arrays, channels, recipe.gated ? 1 : shape.n, seed);
}

}  // namespace chord
