#include "device/layer/adapt.cuh"

#include "ptx/grid.cuh"

namespace chord {
namespace {

template <RowType kType>
__global__ __launch_bounds__(AdaptParams::kThreads) void adapt(const __grid_constant__ AdaptParams p) {
  ptx::let_next_grid_start();
  const uint32_t index = blockIdx.x * AdaptParams::kThreads + threadIdx.x;
  const int64_t slot = index / p.chunks;
  const int chunk = index % p.chunks, sum_chunks = p.gated ? 2 * p.chunks : p.chunks;
  ptx::wait_for_earlier_grid();
  if (slot >= *p.slots) return;
  const int64_t route = p.sorted_ids[slot];
  const Chunk values = adapted_chunk<kType>(p, static_cast<const Chunk*>(p.sums) + slot * sum_chunks,
                                            static_cast<const Chunk*>(p.added) + route * sum_chunks, chunk);
  static_cast<Chunk*>(p.by_slot)[index] = values;
  static_cast<Chunk*>(p.by_route)[route * p.chunks + chunk] = values;
  if (chunk == 0) p.factors[route] = weighs_in_gemm(kType) ? p.weights[route] : 1;
}

}  // namespace

const void* adapt_entry(RowType type) {
  return reinterpret_cast<const void*>(type == RowType::kFp16 ? &adapt<RowType::kFp16>
                                                              : &adapt<RowType::kBf16>);
}

}  // namespace chord
