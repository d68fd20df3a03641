#include <cuda_bf16.h>

#include "gpu/kernels.hpp"
#include "workload/tolerance.hpp"

namespace chord {
namespace {

constexpr int kThreads = 128;
constexpr int kGroupK = 32;

__device__ float widen(uint16_t bits) { return __bfloat162float(__ushort_as_bfloat16(bits)); }
__device__ uint16_t narrow(float value) { return __bfloat16_as_ushort(__float2bfloat16(value)); }

__device__ void multiply(const ReferenceGemm& g, const ReferenceTile& tile, int channel,
                         float (&sums)[kReferenceTileRows]) {
  __shared__ float x[kGroupK][kReferenceTileRows + 4];
  const int64_t first_weight = (int64_t{tile.expert} * g.n + min(channel, g.n - 1)) * g.k;
  for (int first = 0; first < g.k; first += kGroupK) {
    __syncthreads();
    for (int i = threadIdx.x; i < kReferenceTileRows * kGroupK; i += kThreads) {
      const int row = tile.rows[i / kGroupK];
      x[i % kGroupK][i / kGroupK] =
          row < 0 ? 0 : widen(g.x[int64_t{row / g.top_k} * g.k + first + i % kGroupK]);
    }
    __syncthreads();
    const float scale = widen(g.scales[(first_weight + first) / kGroupK]);
#pragma unroll 8
    for (int k = 0; k < kGroupK; ++k) {
      const int code = g.words[(first_weight + first) / 8 + k / 8] >> k % 8 * 4 & 15;
      const float weight = widen(narrow(static_cast<float>(code - 8) * scale));
#pragma unroll
      for (int r = 0; r < kReferenceTileRows; ++r) sums[r] += x[k][r] * weight;
    }
  }
}

// A block takes a tile of rows, and each thread one column.
template <bool kGated>
__global__ void reference(ReferenceGemm g, int columns) {
  const ReferenceTile& tile = g.tiles[blockIdx.x];
  const int column = blockIdx.y * kThreads + threadIdx.x;
  float sums[kReferenceTileRows] = {}, ups[kReferenceTileRows] = {};
  multiply(g, tile, column, sums);
  if (kGated) multiply(g, tile, columns + column, ups);
#pragma unroll
  for (int r = 0; r < kReferenceTileRows; ++r) {
    const float value = kGated ? sums[r] / (1 + expf(-sums[r])) * ups[r] : sums[r];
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
  const int columns = gemm.gated ? gemm.n / 2 : gemm.n;
  (gemm.gated
       ? reference<true>
       : reference<false>)<<<dim3(gemm.tile_count, ceil_div(columns, kThreads)), kThreads>>>(gemm, columns);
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
