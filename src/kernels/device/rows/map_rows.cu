// The steps between the GEMMs: the activation, and copying rows to where their experts want them.
#include <algorithm>

#include "device/rows/activate.cuh"
#include "device/rows/map_rows.hpp"

namespace chord {
namespace {

constexpr int kThreads = 128;
constexpr int kBlocksPerSm = 16;

template <class Rows>
__global__ __launch_bounds__(kThreads) void map_rows(const chord_row_args m, const Rows activate) {
  const int chunks = m.width / kChunkValues;
  const int64_t limit = m.valid_rows != nullptr ? min(*m.valid_rows, m.out_rows) : m.out_rows;
  const int copies = m.scatter != nullptr ? m.copies : 1;
  for (int row = blockIdx.x * blockDim.y + threadIdx.y; row < m.rows; row += gridDim.x * blockDim.y) {
    if (m.masked_m != nullptr && row % m.max_m >= m.masked_m[row / m.max_m]) continue;
    const Chunk* from = static_cast<const Chunk*>(m.x) + int64_t{row} * chunks * (m.silu_mul ? 2 : 1);
    for (int copy = 0; copy < copies; ++copy) {
      const int64_t target = m.scatter != nullptr ? m.scatter[int64_t{row} * copies + copy] : row;
      if (target < 0 || target >= limit) continue;
      Chunk* to = static_cast<Chunk*>(m.out) + target * chunks;
#pragma unroll 2
      for (int i = threadIdx.x; i < chunks; i += blockDim.x) to[i] = activate(m, from, i, chunks);
    }
  }
}

template <RowType kType>
void launch(const chord_row_args& map, bool is_plain, int sms, chord_stream stream) {
  // A block takes several short rows at once.
  const int row_threads = map.width <= kThreads * kChunkValues / 2 ? 32 : kThreads;
  const dim3 block(row_threads, kThreads / row_threads);
  const int blocks = std::min(ceil_div(static_cast<int>(map.rows), block.y), sms * kBlocksPerSm);
  if (is_plain) {
    map_rows<<<blocks, block, 0, stream>>>(map, PlainRows<kType>{});
  } else {
    map_rows<<<blocks, block, 0, stream>>>(map, GeneralRows<kType>{Gate::of(map.activation)});
  }
}

}  // namespace

void launch_map_rows(const chord_row_args& map, bool is_plain, int sms, chord_stream stream) {
  (map.in_fp16 != 0 ? launch<RowType::kFp16> : launch<RowType::kBf16>)(map, is_plain, sms, stream);
}

}  // namespace chord
