// It is compiled alone for each CHORD_REORDERS, so that its machine code can be hashed.
#include "device/rows/quantize.cuh"
#include "ptx/copy.cuh"
#include "ptx/grid.cuh"
#include "ptx/warp.cuh"

namespace chord {
namespace {

constexpr int kThreads = QuantizeParams::kThreads;
constexpr int kHeld = 4;  // pieces that a thread reads at once

#if __CUDA_ARCH__ >= 1000
constexpr int kResidentBlocks = QuantizeParams::kBlocksPerSm - 2;  // it would spill
#else
constexpr int kResidentBlocks = QuantizeParams::kBlocksPerSm;
#endif

__device__ uint32_t greatest_of_warp(uint32_t value) { return __reduce_max_sync(ptx::kAllLanes, value); }

__device__ uint64_t greatest_of_warp(uint64_t value) {
  const uint32_t own = value >> 32, high = greatest_of_warp(own);
  return uint64_t{high} << 32 | greatest_of_warp(own == high ? static_cast<uint32_t>(value) : 0);
}

/// Successive calls take turns, so that a warp may write while another still reads.
template <class Bid>
__device__ Bid greatest_of_block(Bid value, int turn) {
  __shared__ __align__(16) Bid of_warps[2][kThreads / 32];
  value = greatest_of_warp(value);
  if (ptx::lane() == 0) of_warps[turn][threadIdx.x / 32] = value;
  __syncthreads();
  for (const Bid other : of_warps[turn]) value = max(value, other);
  return value;
}

/// A thread keeps its first pieces in registers. Only a row of over 4096 values is partly read twice.
template <class Piece>
__device__ void quantize_row(const QuantizeParams& p, int row, int turn) {
  const int pieces = p.width / kPieceValues, first = threadIdx.x, rest = first + kHeld * kThreads;
  Piece held[kHeld] = {};
#pragma unroll
  for (int i = 0; i < kHeld; ++i) {
    if (first + i * kThreads < pieces) held[i] = Piece::read(p, row, first + i * kThreads);
  }
  decltype(held[0].bid()) bid = 0;
#pragma unroll 1
  for (int i = rest; i < pieces; i += kThreads) bid = max(bid, Piece::read(p, row, i).bid());
#pragma unroll
  for (const Piece& piece : held) bid = max(bid, piece.bid());

  const float scale = row_scale<Piece>(greatest_of_block(bid, turn)), reciprocal = 1 / scale;
  if (first == 0) p.out_scales[row] = scale;
#pragma unroll
  for (int i = 0; i < kHeld; ++i) {
    if (first + i * kThreads < pieces) write_codes(p, row, first + i * kThreads, held[i], reciprocal);
  }
#pragma unroll 1
  for (int i = rest; i < pieces; i += kThreads) write_codes(p, row, i, Piece::read(p, row, i), reciprocal);
}

/// The last rows go first: they were written last, so L2 still has them, and it then has the first rows for
/// the next GEMM.
template <class Piece>
__global__ __launch_bounds__(kThreads,
                             kResidentBlocks) void quantize_rows(const __grid_constant__ QuantizeParams p) {
  ptx::let_next_grid_start();
  const int rows = p.valid_rows != nullptr ? max(min(*p.valid_rows, int64_t{p.rows}), int64_t{0}) : p.rows;
  if (!p.beside_earlier_grid) ptx::wait_for_earlier_grid();
  if (const WarmPieces& w = p.next_weights; w.bytes != 0 && threadIdx.x == 0)
    ptx::prefetch_bulk(w.first + blockIdx.x * w.stride, w.bytes, ptx::cache_policy(false));
  int turn = 0;
  for (int row = rows - 1 - blockIdx.x; row >= 0; row -= gridDim.x) {
    if (p.masked_m == nullptr || row % p.max_m < p.masked_m[row / p.max_m])
      quantize_row<Piece>(p, row, turn ^= 1);
  }
  if (blockIdx.x == 0) ptx::wait_for_earlier_grid();  // the next grid waits only for this one
}

}  // namespace

template <>
const void* quantize_rows_entry<CHORD_REORDERS>(bool has_groups) {
  return reinterpret_cast<const void*>(has_groups ? &quantize_rows<Fp8Piece<CHORD_REORDERS>>
                                                  : &quantize_rows<Bf16Piece<CHORD_REORDERS>>);
}

}  // namespace chord
