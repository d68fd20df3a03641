#include "api/launch_policy.hpp"

#include <bit>

#include "api/workspace.hpp"
#include "layer/kernels.hpp"

namespace chord {
namespace {

/// Where memory is the limit, more requests in flight slow the stream by up to 8%.
bool requests_weights_early(const Schedule& schedule, int64_t rows_per_expert) {
  return schedule.stages == kMinStages || (schedule.ctas_per_sm == 1 && rows_per_expert >= 16);
}

}  // namespace

void apply_schedule(GemmParams& p, const Schedule& schedule, const Problem& problem, int64_t expected_rows,
                    int arch, int sms) {
  const int steps = packed::Extent::of(problem.n, problem.k).steps;
  p.block_m = Divisor::of(effective_block_m(schedule.block_m, p.output_rows));
  p.rings =
      Rings::of(*variant_of(schedule), schedule, steps, problem.experts,
                kFormats.at(problem.format).brick_bytes, shared_bytes_limit(arch, schedule.ctas_per_sm));
  p.evict_first = schedule.evict_first != 0;
  p.early_weights = requests_weights_early(schedule, expected_rows / problem.experts);
  const int block = p.routing.slots_per_label.value;
  p.tile_per_block = p.routing.used_slots != nullptr && p.output_rows <= kSmallBatchRows &&
                     block <= std::min(kSmallBatchBlock, p.block_m.value);
  p.work = {.panels = Divisor::of(ceil_div(problem.n, schedule.block_n)),
            .steps = Divisor::of(steps),
            .units_per_item = Divisor::of(schedule.panels_per_item),
            .ctas = Divisor::of(sms * schedule.ctas_per_sm),
            .stream_k = schedule.stream_k != 0};
}

SortGrid sort_grid(int routes) {
  constexpr int kMostBlocks = 64;  // each reads all the routes
  const unsigned per_warp =
      std::bit_ceil<unsigned>(std::max(32, ceil_div(routes, kMostBlocks * SortParams::kPlacingWarps)));
  return {ceil_div(routes, static_cast<int>(per_warp) * SortParams::kPlacingWarps),
          std::countr_zero(per_warp)};
}

}  // namespace chord
