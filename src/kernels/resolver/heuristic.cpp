#include "resolver/heuristic.hpp"

#include <algorithm>
#include <cmath>

namespace chord {
namespace {

/// What decides a schedule.
struct Load {
  double rows;  // of each expert
  bool gathers;
  bool in_fp8;
  packed::Extent extent;
  int64_t strips;  // of the experts that have rows
  int sms;

  [[nodiscard]] bool is_long() const {
    constexpr int64_t kStepsOfEachSm = 60;
    return strips * extent.steps >= kStepsOfEachSm * sms && strips >= int64_t{2} * sms;
  }
  [[nodiscard]] bool fills_widest_panels() const {
    constexpr int kStripsThatHidePadding = 20;
    return extent.strips % 2 == 0 || extent.strips >= kStripsThatHidePadding;
  }
  /// How many tiles times panels a schedule makes of it, for each CTA.
  [[nodiscard]] double waves(const Schedule& s) const {
    return static_cast<double>(strips) * packed::kStripChannels / s.block_n * std::ceil(rows / s.block_m) /
           (sms * s.ctas_per_sm);
  }
};

/// The value beside the first limit that the rows per expert are under.
int by_rows(double rows, std::initializer_list<std::pair<int, int>> limits, int otherwise) {
  const auto* found = std::ranges::find_if(limits, [&](const auto& limit) { return rows < limit.first; });
  return found == limits.end() ? otherwise : found->second;
}

Schedule shaped(chord_math math, int block_m, int block_n, int ctas_per_sm) {
  return {math, block_m, block_n, 0, ctas_per_sm, 1, 1, 0};
}

/// Tiles are only as wide as their rows, so a generous block_m costs nothing but stages. Gathered 16-bit rows
/// need those stages more.
Schedule shape_for(const Load& load) {
  const double rows = load.rows;
  const bool lacks_stages = load.gathers && !load.in_fp8;
  const int short_tile = lacks_stages && rows >= 1 && rows < 12 ? 32 : 64;
  if (rows < 4) return shaped(CHORD_MATH_MMA, short_tile, 128, 2);

  // In a long call, four consumer warpgroups hide the unpacking, and the widest panels move the fewest rows.
  if (load.is_long()) {
    if (rows >= (lacks_stages ? 12 : 30) && rows < 58 && load.fills_widest_panels())
      return shaped(CHORD_MATH_WGMMA, 64, 512, 1);
    if (rows < 45) return shaped(CHORD_MATH_WGMMA, short_tile, 256, 2);
  }
  if (rows < kRowGroup) return shaped(CHORD_MATH_WGMMA, short_tile, 128, 2);

  // The tallest tile leaves 16-bit rows only three stages.
  const int block_m = load.in_fp8 ? by_rows(rows, {{24, 64}, {58, 96}}, 184)
                                  : by_rows(rows, {{24, 64}, {58, 96}, {110, 144}, {260, 184}}, 144);
  Schedule s = shaped(CHORD_MATH_WGMMA, block_m, 256, 1);

  // Splitting tall tiles costs more than it evens out, unless their K takes long or the tiles are few.
  const int long_steps = load.in_fp8 ? 64 : 32;
  s.stream_k = load.extent.steps >= long_steps || load.waves(s) < 2 ? 1 : 0;
  return s;
}

/// With a short K. The more rows a tile has, the more it saves to keep them; but each CTA needs a few items.
int panels_per_item(const Load& load, const Schedule& s) {
  constexpr double kLeastItems = 2.5;
  const int wanted = by_rows(load.rows, {{12, 4}, {64, 14}}, 28);
  for (const int panels : {28, 14}) {
    if (panels <= wanted && load.waves(s) >= kLeastItems * panels) return panels;
  }
  return 4;
}

}  // namespace

int preferred_stages(const Schedule& schedule, const Problem& problem, int arch) {
  const int deepest = deepest_stages(schedule, problem, arch);
  const int steps = packed::Extent::of(problem.n, problem.k).steps;
  return has_short_k(problem) && steps <= deepest ? deepest / steps * steps : deepest;
}

bool prefers_evict_first(const Problem& problem, int64_t rows) {
  constexpr int64_t kShortStreamBytes = 450'000'000;
  return std::min<int64_t>(rows, problem.experts) * expert_bytes(problem.format, problem.n, problem.k) <=
         kShortStreamBytes;
}

Schedule heuristic_schedule(const Problem& problem, int64_t rows, int arch, int sms) {
  const packed::Extent extent = packed::Extent::of(problem.n, problem.k);
  const Load load{static_cast<double>(rows) / problem.experts,
                  !is_grouped(problem.layout),
                  kFormats.at(problem.format).rows == RowType::kFp8,
                  extent,
                  std::min<int64_t>(rows, problem.experts) * extent.strips,
                  sms};
  Schedule s = shape_for(load);
  if (!runs_on(s.math, arch) && s.ctas_per_sm == 2) s.block_n = 128;  // which every format has
  if (has_short_k(problem)) {
    s.panels_per_item = panels_per_item(load, s);
    s.stream_k = 1;  // which splits such items only between panels
  }
  // From here on, it keeps the activations in L2.
  constexpr int kRowsThatEvictFirst = 24;
  s.evict_first = prefers_evict_first(problem, rows) || load.rows >= kRowsThatEvictFirst ? 1 : 0;
  s = nearest_runnable(s, problem, arch);
  s.stages = preferred_stages(s, problem, arch);
  return s;
}

}  // namespace chord
