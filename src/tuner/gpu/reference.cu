#include <cuda_bf16.h>

#include "gpu/decode.cuh"
#include "gpu/kernels.hpp"
#include "workload/formulas.hpp"
#include "workload/tolerance.hpp"

namespace chord {
namespace {

constexpr int kThreads = 128;
constexpr int kGroupK = 32;

template <int kFormat>
constexpr int kGroupScaleBytes = kGroupK / kFormats[kFormat].group_sizes[0] * kFormats[kFormat].scale_bytes;

__device__ float widen(uint16_t bits) { return __bfloat162float(__ushort_as_bfloat16(bits)); }
__device__ uint16_t narrow(float value) { return __bfloat16_as_ushort(__float2bfloat16(value)); }

template <int kFormat>
__device__ void multiply(const ReferenceGemm& g, const ReferenceTile& tile, int channel,
                         float (&sums)[kReferenceTileRows]) {
  __shared__ float x[kGroupK][kReferenceTileRows + 4];
  const int64_t row_of_weights = int64_t{tile.expert} * g.n + min(channel, g.n - 1);
  for (int first = 0; first < g.k; first += kGroupK) {
    __syncthreads();
    for (int i = threadIdx.x; i < kReferenceTileRows * kGroupK; i += kThreads) {
      const int row = tile.rows[i / kGroupK];
      x[i % kGroupK][i / kGroupK] =
          row < 0 ? 0 : widen(g.x[int64_t{row / g.top_k} * g.k + first + i % kGroupK]);
    }
    __syncthreads();
    const int64_t group = (row_of_weights * g.k + first) / kGroupK;
    const uint32_t* words = g.weights.words + group * (kGroupK / 8);
    const uint8_t* scales = static_cast<const uint8_t*>(g.weights.scales) + group * kGroupScaleBytes<kFormat>;
#pragma unroll 8
    for (int k = 0; k < kGroupK; ++k) {
      const float weight = decoded<kFormat>(words, scales, k);
#pragma unroll
      for (int r = 0; r < kReferenceTileRows; ++r) sums[r] += x[k][r] * weight;
    }
  }
  const float scale = g.weights.global_scale != nullptr ? g.weights.global_scale[row_of_weights] : 1;
  const float bias = g.weights.bias != nullptr ? g.weights.bias[row_of_weights] : 0;
#pragma unroll
  for (float& sum : sums) sum = sum * scale + bias;
}

__device__ __noinline__ float activate(Recipe recipe, float gate, float up) {
  return activation_of(recipe, gate, up);
}

// A block takes a tile of rows, and each thread one column.
template <int kFormat, bool kGated>
__global__ void reference(ReferenceGemm g, int columns) {
  const ReferenceTile& tile = g.tiles[blockIdx.x];
  const int column = blockIdx.y * kThreads + threadIdx.x;
  const Sources sources = sources_of(column, g.n, g.recipe);
  float gates[kReferenceTileRows] = {}, ups[kReferenceTileRows] = {};
  if (kGated) multiply<kFormat>(g, tile, sources.gate, gates);
  multiply<kFormat>(g, tile, sources.up, ups);
#pragma unroll
  for (int r = 0; r < kReferenceTileRows; ++r) {
    const float value = activate(g.recipe, gates[r], ups[r]);
    if (tile.rows[r] >= 0 && column < columns)
      g.out[int64_t{tile.rows[r]} * columns + column] = narrow(value);
  }
}

// A block takes a token.
__global__ void reference_sum(const uint16_t* rows, const int* expert_of_row, const float* weights, int top_k,
                              int n, uint16_t* out) {
  for (int column = threadIdx.x; column < n; column += kThreads) {
    float sum = 0;
    for (int row = blockIdx.x * top_k; row < (blockIdx.x + 1) * top_k; ++row) {
      if (expert_of_row[row] >= 0) sum += weights[row] * widen(rows[int64_t{row} * n + column]);
    }
    out[int64_t{blockIdx.x} * n + column] = narrow(sum);
  }
}

template <class Combine>
__device__ float over_warp(float value, Combine combine) {
  for (int distance = 16; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor_sync(~0U, value, distance));
  return value;
}

struct alignas(16) Eight {
  uint16_t values[8];
};

// A warp takes a row.
__global__ void compare(const Eight* out, const Eight* expected, const int* expert_of_row, int rows,
                        int eights, float slack, float* errors) {
  const int row = blockIdx.x * (kThreads / 32) + threadIdx.x / 32, lane = threadIdx.x % 32;
  if (row >= rows) return;
  out += int64_t{row} * eights;
  expected += int64_t{row} * eights;
  const bool written = expert_of_row[row] >= 0;

  float squares = 0;
  for (int i = lane; written && i < eights; i += 32) {
    const Eight want = expected[i];
#pragma unroll
    for (const uint16_t bits : want.values) squares += isfinite(widen(bits)) ? widen(bits) * widen(bits) : 0;
  }
  const float rms = slack * sqrtf(over_warp(squares, [](float a, float b) { return a + b; }) / (8 * eights));

  float worst = 0;
  for (int i = lane; i < eights; i += 32) {
    const Eight got = out[i], want = written ? expected[i] : Eight{};
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      if (written) worst = fmaxf(worst, element_error(widen(got.values[j]), widen(want.values[j]), rms));
      if (!written && got.values[j] != kPoisonByte * 0x101) worst = INFINITY;
    }
  }
  worst = over_warp(worst, [](float a, float b) { return fmaxf(a, b); });
  if (lane == 0) errors[row] = worst;
}

}  // namespace

void run_reference(const ReferenceGemm& gemm) {
  if (gemm.tile_count == 0) return;
  const int columns = gemm.recipe.gated ? gemm.n / 2 : gemm.n;
  with_format(gemm.recipe.format, [&](auto policy) {
    constexpr int kFormat = find_format(decltype(policy)::kInfo.weights, decltype(policy)::kInfo.activations);
    const auto kernel = gemm.recipe.gated ? reference<kFormat, true> : reference<kFormat, false>;
    kernel<<<dim3(gemm.tile_count, ceil_div(columns, kThreads)), kThreads>>>(gemm, columns);
  });
}

void run_reference_sum(const uint16_t* rows, const int* expert_of_row, const float* weights, int tokens,
                       int top_k, int n, uint16_t* out) {
  if (tokens > 0) reference_sum<<<tokens, kThreads>>>(rows, expert_of_row, weights, top_k, n, out);
}

void compare_rows(const uint16_t* out, const uint16_t* reference, const int* expert_of_row, int rows, int n,
                  float slack, float* errors) {
  if (rows == 0) return;
  compare<<<ceil_div(rows, kThreads / 32), kThreads>>>(reinterpret_cast<const Eight*>(out),
                                                       reinterpret_cast<const Eight*>(reference),
                                                       expert_of_row, rows, n / 8, slack, errors);
}

}  // namespace chord
