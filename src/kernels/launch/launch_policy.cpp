#include "launch/launch_policy.hpp"

#include <bit>

#include "device/layer/kernels.hpp"
#include "launch/workspace.hpp"

namespace chord {
namespace {

// About what memory delivers while a GEMM sets up, or while a small batch is quantised.
constexpr int kWarmBytes = 8 << 20;

/// Where memory is the limit, more requests in flight slow the stream by up to 8%. A layer's small batch
/// waits for its first weights more than for the stream.
bool requests_weights_early(const GemmParams& p, const Schedule& schedule, int64_t rows_per_expert) {
  return p.routing.kind == RoutingParams::Kind::kChoices || schedule.stages == kMinStages ||
         (schedule.ctas_per_sm == 1 && rows_per_expert >= 16);
}

/// Most experts must be likely to have rows.
void choose_warm_strips(GemmParams& p, const Problem& problem, int64_t expected_rows) {
  if (p.link == Link::kAfterRows || expected_rows < problem.experts) return;
  const auto [strips, steps] = packed::Extent::of(problem.n, problem.k);
  const int step_bytes = packed::kStripBricks * kFormats.at(problem.format).brick_bytes;
  p.warm_strips = std::min(kWarmBytes / step_bytes, problem.experts * strips);
  p.warm_bytes = std::min(steps, kWarmBytes / step_bytes / p.warm_strips) * step_bytes;
}

}  // namespace

void apply_schedule(GemmParams& p, const Schedule& schedule, const Problem& problem, int64_t expected_rows,
                    int arch, int sms) {
  const int steps = packed::Extent::of(problem.n, problem.k).steps;
  p.block_m = Divisor::of(effective_block_m(schedule.block_m, p.output_rows));
  p.rings = Rings::of(*variant_of(schedule, problem.format), schedule, steps, problem.experts,
                      kFormats.at(problem.format), shared_bytes_limit(arch, schedule.ctas_per_sm));
  p.evict_first = schedule.evict_first != 0;
  p.early_weights = requests_weights_early(p, schedule, expected_rows / problem.experts);
  choose_warm_strips(p, problem, expected_rows);
  const int block = p.routing.slots_per_label.value;
  p.tile_per_block = p.routing.used_slots != nullptr && p.output_rows <= kSmallBatchRows &&
                     block <= std::min(kSmallBatchBlock, p.block_m.value);
  p.work = {.panels = Divisor::of(ceil_div(problem.n, schedule.block_n)),
            .steps = Divisor::of(steps),
            .units_per_item = Divisor::of(schedule.panels_per_item),
            .ctas = Divisor::of(sms * schedule.ctas_per_sm),
            .stream_k = schedule.stream_k != 0};
}

int quantize_blocks(int rows, int sms) { return std::min(rows, sms * QuantizeParams::kBlocksPerSm); }

WarmPieces warm_pieces(const void* weights, int64_t bytes, int64_t rows_per_expert, int blocks) {
  constexpr int64_t kLine = 128, kLargestPiece = 32 << 10;
  if (rows_per_expert < 4 || rows_per_expert >= 32) return {};
  const int64_t stride = bytes / blocks / kLine * kLine;
  return {static_cast<const uint8_t*>(weights), stride,
          static_cast<int>(std::min({stride, kLargestPiece, kWarmBytes / blocks / kLine * kLine}))};
}

SortGrid sort_grid(int routes) {
  constexpr int kMostBlocks = 64;  // each reads all the routes
  const unsigned per_warp =
      std::bit_ceil<unsigned>(std::max(32, ceil_div(routes, kMostBlocks * SortParams::kPlacingWarps)));
  return {ceil_div(routes, static_cast<int>(per_warp) * SortParams::kPlacingWarps),
          std::countr_zero(per_warp)};
}

}  // namespace chord
