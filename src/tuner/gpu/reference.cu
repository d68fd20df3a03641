#include <cfloat>

#include "gpu/decode.cuh"
#include "gpu/kernels.hpp"
#include "reference/formulas.hpp"

namespace chord {
namespace {

constexpr int kThreads = 128;
constexpr int kGroupK = 32;

__device__ void multiply(const ReferenceGemm& g, const Coding& coding, const ReferenceTile& tile, int channel,
                         float (&sums)[kReferenceTileRows]) {
  __shared__ float x[kGroupK][kReferenceTileRows + 4];
  const int64_t row_of_weights = int64_t{tile.expert} * g.n + min(channel, g.n - 1);
  const int64_t first_group = row_of_weights * (g.k / coding.group_size);
  for (int first = 0; first < g.k; first += kGroupK) {
    __syncthreads();
    for (int i = threadIdx.x; i < kReferenceTileRows * kGroupK; i += kThreads) {
      const int row = tile.rows[i / kGroupK];
      x[i % kGroupK][i / kGroupK] =
          row < 0 ? 0 : widen(g.x[int64_t{row / g.top_k} * g.k + first + i % kGroupK], coding.type);
    }
    __syncthreads();
    for (int start = 0; start < kGroupK; start += 8) {
      const ScaleGroup group(coding, g.weights.scales, g.weights.zeros,
                             first_group + (first + start) / coding.group_size);
      const uint32_t word = g.weights.words[(row_of_weights * g.k + first + start) / 8];
#pragma unroll
      for (int k = 0; k < 8; ++k) {
        const float weight = group.weight(word >> 4 * k & 15);
#pragma unroll
        for (int r = 0; r < kReferenceTileRows; ++r) sums[r] += x[start + k][r] * weight;
      }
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
template <bool kGated>
__global__ void reference(ReferenceGemm g, Coding coding, int columns) {
  const ReferenceTile& tile = g.tiles[blockIdx.x];
  const int column = blockIdx.y * kThreads + threadIdx.x;
  const Sources sources = sources_of(column, g.n, g.recipe);
  float gates[kReferenceTileRows] = {}, ups[kReferenceTileRows] = {};
  if (kGated) multiply(g, coding, tile, sources.gate, gates);
  multiply(g, coding, tile, sources.up, ups);
#pragma unroll
  for (int r = 0; r < kReferenceTileRows; ++r) {
    const float value = activate(g.recipe, gates[r], ups[r]);
    if (tile.rows[r] >= 0 && column < columns)
      g.out[int64_t{tile.rows[r]} * columns + column] = narrow(value, coding.type);
  }
}

// A block takes a token.
__global__ void reference_sum(const uint16_t* rows, const int* expert_of_row, const float* weights, int top_k,
                              int n, RowType type, uint16_t* out) {
  for (int column = threadIdx.x; column < n; column += kThreads) {
    float sum = 0;
    for (int row = blockIdx.x * top_k; row < (blockIdx.x + 1) * top_k; ++row) {
      if (expert_of_row[row] >= 0) sum += weights[row] * widen(rows[int64_t{row} * n + column], type);
    }
    out[int64_t{blockIdx.x} * n + column] = narrow(sum, type);
  }
}

template <class Combine>
__device__ float over_warp(float value, Combine combine) {
  for (int distance = 16; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor_sync(~0U, value, distance));
  return value;
}

// A warp takes a row.
__global__ void to_fp8(uint16_t* x, int k, uint8_t* codes, float* scales, uint8_t* reordered) {
  constexpr RowType kType = RowType::kBf16;
  constexpr int kShifts = 4;
  const int64_t first = int64_t{blockIdx.x} * k;
  float largest = 0;
  for (int i = threadIdx.x; i < k; i += 32) largest = fmaxf(largest, fabsf(widen(x[first + i], kType)));
  float step = fmaxf(over_warp(largest, [](float a, float b) { return fmaxf(a, b); }) / 448, FLT_MIN);
  if (codes != nullptr) step = ldexpf(2 << kShifts, min(ilogbf(nextafterf(step, 0)), 110));
  // Any of the finer scales holds the rounded values exactly, so those do not depend on the row's place.
  const float scale = ldexpf(step, -static_cast<int>(blockIdx.x % (kShifts + 1)));
  if (codes != nullptr && threadIdx.x == 0) scales[blockIdx.x] = scale;
  for (int i = threadIdx.x; i < k; i += 32) {
    const float value = static_cast<float>(__nv_fp8_e4m3(widen(x[first + i], kType) / step)) * step;
    x[first + i] = narrow(value, kType);
    if (codes != nullptr) codes[first + i] = __nv_fp8_e4m3(value / scale).__x;
    if (reordered != nullptr)  // each 128 are four rows of eight words, transposed
      reordered[first + i / 128 * 128 + i % 32 / 4 * 16 + i % 128 / 32 * 4 + i % 4] = codes[first + i];
  }
}

struct alignas(16) Eight {
  uint16_t values[8];
};

// A warp takes a row.
__global__ void compare(const Eight* out, const Eight* expected, const int* expert_of_row, int rows,
                        int eights, Tolerance tolerance, float* errors) {
  const int row = blockIdx.x * (kThreads / 32) + threadIdx.x / 32, lane = threadIdx.x % 32;
  if (row >= rows) return;
  out += int64_t{row} * eights;
  expected += int64_t{row} * eights;
  const bool written = expert_of_row[row] >= 0;

  const auto value_of = [&](uint16_t bits) { return widen(bits, tolerance.type); };

  float squares = 0;
  for (int i = lane; written && i < eights; i += 32) {
    const Eight want = expected[i];
#pragma unroll
    for (const uint16_t bits : want.values)
      squares += isfinite(value_of(bits)) ? value_of(bits) * value_of(bits) : 0;
  }
  const float rms = sqrtf(over_warp(squares, [](float a, float b) { return a + b; }) / (8 * eights));

  float worst = 0;
  for (int i = lane; i < eights; i += 32) {
    const Eight got = out[i], want = written ? expected[i] : Eight{};
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      if (written)
        worst = fmaxf(worst, tolerance.error(value_of(got.values[j]), value_of(want.values[j]), rms));
      if (!written && got.values[j] != kPoisonByte * 0x101) worst = INFINITY;
    }
  }
  worst = over_warp(worst, [](float a, float b) { return fmaxf(a, b); });
  if (lane == 0) errors[row] = worst;
}

}  // namespace

void round_through_fp8(uint16_t* x, int rows, int k) { make_fp8_rows(x, rows, k, nullptr, nullptr); }

void make_fp8_rows(uint16_t* x, int rows, int k, uint8_t* codes, float* scales, uint8_t* reordered) {
  if (rows > 0) to_fp8<<<rows, 32>>>(x, k, codes, scales, reordered);
}

void run_reference(const ReferenceGemm& gemm) {
  if (gemm.tile_count == 0) return;
  const int columns = gemm.recipe.gated ? gemm.n / 2 : gemm.n;
  const auto kernel = gemm.recipe.gated ? reference<true> : reference<false>;
  kernel<<<dim3(gemm.tile_count, ceil_div(columns, kThreads)), kThreads>>>(gemm, gemm.recipe.coding(),
                                                                           columns);
}

void run_reference_sum(const uint16_t* rows, const int* expert_of_row, const float* weights, int tokens,
                       int top_k, int n, RowType type, uint16_t* out) {
  if (tokens > 0) reference_sum<<<tokens, kThreads>>>(rows, expert_of_row, weights, top_k, n, type, out);
}

void compare_rows(const uint16_t* out, const uint16_t* reference, const int* expert_of_row, int rows, int n,
                  Tolerance tolerance, float* errors) {
  if (rows == 0) return;
  compare<<<ceil_div(rows, kThreads / 32), kThreads>>>(reinterpret_cast<const Eight*>(out),
                                                       reinterpret_cast<const Eight*>(reference),
                                                       expert_of_row, rows, n / 8, tolerance, errors);
}

}  // namespace chord
