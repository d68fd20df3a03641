#include "ptx/grid.cuh"
#include "ptx/warp.cuh"
#include "rows/quantize.cuh"

namespace chord {
namespace {

constexpr int kThreads = QuantizeParams::kThreads;

__device__ uint64_t greatest_of_block(uint64_t value) {
  __shared__ uint64_t of_warps[kThreads / 32];
  for (int distance = 16; distance > 0; distance /= 2)
    value = max(value, __shfl_xor_sync(ptx::kAllLanes, value, distance));
  __syncthreads();  // the last row's have been read
  if (ptx::lane() == 0) of_warps[threadIdx.x / 32] = value;
  __syncthreads();
  for (const uint64_t other : of_warps) value = max(value, other);
  return value;
}

/// The second pass over a row finds it in L1. The last rows go first: they were written last, so L2 still has
/// them, and it then has the first rows for the next GEMM.
template <bool kHasGroups>
__global__ __launch_bounds__(kThreads) void quantize_rows(const __grid_constant__ QuantizeParams p) {
  ptx::let_next_grid_start();
  if (!p.beside_earlier_grid) ptx::wait_for_earlier_grid();
  const int rows = p.valid_rows != nullptr ? max(min(*p.valid_rows, int64_t{p.rows}), int64_t{0}) : p.rows;
  for (int index = rows - 1 - blockIdx.x; index >= 0; index -= gridDim.x) {
    if (p.masked_m != nullptr && index % p.max_m >= p.masked_m[index / p.max_m]) continue;
    const RowToQuantize<kHasGroups> row(p, index);
    uint64_t bid = 0;
#pragma unroll 4
    for (int piece = threadIdx.x; piece < row.pieces(); piece += kThreads) bid = max(bid, row.bid(piece));
    const float scale = row.scale_of(greatest_of_block(bid)), reciprocal = 1 / scale;
    if (threadIdx.x == 0) p.out_scales[index] = scale;
#pragma unroll 4
    for (int piece = threadIdx.x; piece < row.pieces(); piece += kThreads) row.write(piece, reciprocal);
  }
  if (blockIdx.x == 0) ptx::wait_for_earlier_grid();  // the next grid waits only for this one
}

}  // namespace

const void* quantize_rows_entry(bool has_groups) {
  return reinterpret_cast<const void*>(has_groups ? &quantize_rows<true> : &quantize_rows<false>);
}

}  // namespace chord
