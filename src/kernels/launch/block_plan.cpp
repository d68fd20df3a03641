#include "launch/block_plan.hpp"

#include <algorithm>

#include "base/architectures.hpp"
#include "base/error.hpp"

namespace chord {
namespace {

using block::DenseMatrix;
using block::Rows;

// What L2 is asked for ahead of each pass. More of down would slow the CTAs that are still in gate_up.
constexpr int kWarmDenseBytes = 8 << 20;
constexpr int kWarmGateUpBytes = 20 << 20;
constexpr int kWarmDownBytes = 4 << 20;

/// Each row has `bytes`, and zeros up to a multiple of `step_bytes`.
Rows rows_of(int count, int bytes, int step_bytes, int offset) {
  const int padded_chunks = round_up(bytes, step_bytes) / kChunkBytes;
  return {nullptr,
          count,
          ceil_div(bytes, kChunkBytes),
          Divisor::of(padded_chunks),
          offset,
          (padded_chunks | 1) * kChunkBytes};
}

int end_of(const Rows& rows) { return rows.offset + rows.count * rows.pitch; }

/// `channels` or `k` is 0 where there is no such matrix.
DenseMatrix dense_matrix(int channels, int k, int tile_shift, int ctas, const Rows& rows) {
  const int quads = k == 0 ? 0 : ceil_div(channels, packed::kThreadChannels);
  DenseMatrix matrix{};
  matrix.channels = channels;
  matrix.k = k;
  matrix.tile_quads = tile_shift == 0 && quads <= ctas ? 1 : block::kTileQuads;  // so that more CTAs work
  matrix.tile_shift = tile_shift;
  matrix.units = ceil_div(quads, matrix.tile_quads << tile_shift);
  matrix.steps = Divisor::of(ceil_div(std::max(k, 1), block::kDenseStepK));
  matrix.warm_rows = kWarmDenseBytes / ctas / (2 * std::max(k, 1));
  matrix.rows = rows;
  return matrix;
}

block::PackedMatrix packed_matrix(int format, int n, int k, int warm_bytes, int ctas, const Rows& rows) {
  const packed::Slice slice = slice_of(format, n, k, false);
  return {.weights = nullptr,
          .extent = packed::Extent::of(n, k),
          .slice = slice,
          .channels = n,
          .steps = Divisor::of(ceil_div(k, packed::kStepK)),
          .units = Divisor::of(n / block::kUnitChannels),
          .warm_count = static_cast<int>(warm_bytes / slice.bytes),
          .warm_bytes = round_up(ceil_div(static_cast<int>(std::min<int64_t>(slice.bytes, warm_bytes)), ctas),
                                 kLineBytes),
          .rows = rows};
}

}  // namespace

BlockPlan::BlockPlan(const BlockShape& shape, int64_t tokens, int arch, int ctas, bool gates_shared) {
  if (kFormats.at(shape.format).rows == RowType::kFp8) decline("one launch takes no FP8 rows");
  if (tokens > CHORD_MAX_BLOCK_TOKENS) decline("one launch takes at most {} tokens", CHORD_MAX_BLOCK_TOKENS);
  if (tokens * shape.top_k > block::kMostRoutes)
    decline("one launch takes at most {} routes", block::kMostRoutes);
  lay_out(shape, static_cast<int>(tokens), ctas, gates_shared);
  if (shared_bytes > shared_bytes_limit(arch, 1))
    decline("the rows of {} tokens do not fit in an SM", tokens);
}

void BlockPlan::lay_out(const BlockShape& s, int tokens, int ctas, bool gates_shared) {
  block::Params& p = params;
  const int routes = tokens * s.top_k;
  const int per_column = s.gated ? 2 : 1;
  const int logits = s.all_experts + (gates_shared ? 1 : 0);
  p.local_experts = s.experts;
  p.ctas = Divisor::of(ctas);
  p.tokens = Divisor::of(tokens);
  p.gated = s.gated;

  // The routes' activations take the place of x.
  constexpr int kDenseStepBytes = 2 * block::kDenseStepK;
  const Rows shared_rows = rows_of(s.shared_width == 0 ? 0 : tokens, 2 * std::max(s.shared_width, 1),
                                   kDenseStepBytes, sizeof(block::Routes));
  const Rows x = rows_of(tokens, 2 * s.hidden, kDenseStepBytes, end_of(shared_rows));
  const Rows routed_rows = rows_of(routes, 2 * s.width, 2 * packed::kStepK, x.offset);
  p.dense_sums_offset = std::max(end_of(x), end_of(routed_rows));

  constexpr int kUnitTileShift = 2;
  static_assert(block::kTileQuads << kUnitTileShift == block::kUnitQuads);
  p.dense[block::kRouter] = dense_matrix(s.has_router ? logits : 0, s.hidden, 0, ctas, x);
  p.dense[block::kSharedGateUp] = dense_matrix(per_column * s.shared_width, s.hidden, 0, ctas, x);
  p.dense[block::kSharedGateUp].first_up = s.gated ? s.shared_width : 0;
  p.dense[block::kSharedDown] = dense_matrix(s.hidden, s.shared_width, kUnitTileShift, ctas, shared_rows);
  p.routed[block::kGateUp] =
      packed_matrix(s.format, per_column * s.width, s.hidden, kWarmGateUpBytes / tokens, ctas, x);
  p.routed[block::kDown] = packed_matrix(s.format, s.hidden, s.width, kWarmDownBytes, ctas, routed_rows);

  const auto slot_bytes = [&](int sums, int quads) {
    return (sums + block::kWarps) * tokens * quads * kChunkBytes;
  };
  int tiles = 0;
  for (const DenseMatrix& matrix : p.dense)
    tiles = std::max(tiles, ceil_div(matrix.units, ctas) << matrix.tile_shift);
  p.routed_sums_offset = p.dense_sums_offset + slot_bytes(tiles, block::kTileQuads);
  const int units = std::max(std::min(routes, s.experts) * p.routed[block::kGateUp].units.value,
                             p.routed[block::kDown].units.value);

  // The routed sums take the place of what the choice needs.
  p.logits = rows_of(tokens, 4 * logits, kChunkBytes, p.routed_sums_offset);
  p.bias_offset = end_of(p.logits);
  p.map_offset = p.bias_offset + 4 * s.all_experts;
  shared_bytes = std::max(p.map_offset + 4 * s.all_experts,
                          p.routed_sums_offset + slot_bytes(ceil_div(units, ctas), block::kUnitQuads));

  for (const Rows& rows : {p.logits, shared_rows, routed_rows}) p.exchange_chunks += rows.count * rows.chunks;
}

void BlockPlan::set_rows(const void* x, void* exchange) {
  params.routed[block::kGateUp].rows.source = static_cast<const uint4*>(x);
  uint4* next = params.exchange = static_cast<uint4*>(exchange);
  for (Rows* rows :
       {&params.logits, &params.dense[block::kSharedDown].rows, &params.routed[block::kDown].rows}) {
    rows->source = next;
    next += int64_t{rows->count} * rows->chunks;
  }
}

}  // namespace chord
