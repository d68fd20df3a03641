#include "gpu/decode.cuh"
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

__global__ void activations(uint16_t* x, size_t count, uint64_t seed, RowType type) {
  constexpr uint64_t kApart = 1ULL << 32;  // or weights of the same seed would be copies of the rows
  for (size_t i = blockIdx.x * kThreads + threadIdx.x; i < count; i += kBlocks * kThreads) {
    x[i] = narrow(normal(seed + kApart, i), type);
  }
}

// Codes are bell-shaped around zero, as a quantiser leaves them, and all sixteen occur.
__device__ uint32_t code_of(Coding::Kind kind, float normal) {
  if (kind == Coding::Kind::kIntegers) return min(15, max(0, 8 + __float2int_rn(3 * normal)));
  return __nv_fp4_e2m1(2.2F * normal).__x;
}

// In every format, the weights' RMS is about 0.02. Every `period`-th expert has no code 0.
__global__ void weights(CheckpointArrays w, Coding coding, size_t word_count, uint64_t seed,
                        size_t expert_words, int period) {
  auto* bytes = static_cast<uint8_t*>(w.scales);
  for (size_t i = blockIdx.x * kThreads + threadIdx.x; i < word_count; i += kBlocks * kThreads) {
    const uint32_t least = i / expert_words % period == period - 1 ? 1 : 0;
    uint32_t word = 0;
    for (int j = 0; j < 8; ++j) word |= max(least, code_of(coding.kind, normal(seed, 8 * i + j))) << 4 * j;
    w.words[i] = word;
    if (i % (coding.group_size / 8) != 0) continue;
    const size_t group = i / (coding.group_size / 8);
    const float share = uniform(~seed, i);
    if (coding.kind == Coding::Kind::kIntegers)
      static_cast<uint16_t*>(w.scales)[group] = narrow(0.004F * (1 + share), coding.type);
    if (coding.kind == Coding::Kind::kE8m0Scales)
      bytes[group] = 119 + static_cast<int>(3 * share);  // 2^-8 to 2^-6
    if (coding.kind == Coding::Kind::kE4m3Scales)
      bytes[group] = 0x68 + static_cast<int>(23 * share);  // 64 to 448
    if (w.zeros != nullptr) w.zeros[group] = code_of(coding.kind, normal(seed + 3000, group));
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

void fill_activations(uint16_t* x, size_t count, uint64_t seed, RowType type) {
  activations<<<kBlocks, kThreads>>>(x, count, seed, type);
}

void fill_weights(const CheckpointArrays& arrays, const Recipe& recipe, const chord_packed& shape,
                  uint64_t seed, Codes codes) {
  constexpr int kNever = INT32_MAX;
  const Coding coding = recipe.coding();
  const int usual = coding.group_size == 32 ? 1 : kNever;
  const int period = !coding.in_e4m3 ? kNever : codes == Codes::kUsual ? usual : 2;
  const size_t channels = static_cast<size_t>(shape.experts) * shape.n, words = channels * shape.k / 8;
  weights<<<kBlocks, kThreads>>>(arrays, coding, words, seed, words / shape.experts, period);
  // The peers, which get no gated weights, take only one global scale for each expert.
  channel_terms<<<kBlocks, kThreads>>>(arrays, channels, recipe.gated ? 1 : shape.n, seed);
}

}  // namespace chord
