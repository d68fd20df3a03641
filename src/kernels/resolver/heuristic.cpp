#include "resolver/heuristic.hpp"

#include <algorithm>
#include <cmath>

namespace chord {
namespace {

constexpr int kSms = 132;  // the limits below were fitted on such cards

/// What decides a schedule.
struct Load {
  double rows_per_expert;
  packed::Extent extent;
  int64_t strips;  // of the experts that have rows
};

/// The value beside the first limit that the rows per expert are under.
int by_rows(double rows, std::initializer_list<std::pair<int, int>> limits, int otherwise) {
  const auto* found = std::ranges::find_if(limits, [&](const auto& limit) { return rows < limit.first; });
  return found == limits.end() ? otherwise : found->second;
}

Schedule shaped(chord_math math, int block_m, int block_n, int ctas_per_sm, bool stream_k) {
  return {math, block_m, block_n, 0, ctas_per_sm, 1, stream_k ? 1 : 0, 0};
}

/// The fewest rows are bound by latency and memory, where two narrow CTAs and a deep ring do best.
Schedule for_few_rows(const Load& load) {
  const double rows = load.rows_per_expert;
  return shaped(rows < 4 ? CHORD_MATH_MMA : CHORD_MATH_WGMMA, rows < 1 ? 64 : 32, 128, 2, true);
}

/// The widest panels move the fewest activations, which raises the clock under the power limit. They pay in a
/// long call whose channels fill them.
bool suits_widest_panels(const Load& load) {
  constexpr int kLongCallSteps = 150;  // of each SM
  constexpr int kStripsThatHidePadding = 20;
  const auto [strips, steps] = load.extent;
  return load.rows_per_expert < 56 && load.strips * steps >= int64_t{kLongCallSteps} * kSms &&
         (strips % 2 == 0 || strips >= kStripsThatHidePadding);
}

/// Tiles are only as wide as their rows, so a generous block_m costs nothing but stages.
Schedule for_many_rows(const Load& load) {
  if (suits_widest_panels(load)) return shaped(CHORD_MATH_WGMMA, 64, 512, 1, true);
  const double rows = load.rows_per_expert;
  const int block_m = by_rows(rows, {{24, 64}, {60, 96}, {110, 144}, {260, 184}}, 144);
  // Splitting tall tiles costs more than it evens out, unless K is long or the tiles are few.
  constexpr int kLongSteps = 32;
  const bool has_few_tiles = static_cast<double>(load.strips) * std::ceil(rows / block_m) < 2 * kSms;
  return shaped(CHORD_MATH_WGMMA, block_m, 256, 1, load.extent.steps >= kLongSteps || has_few_tiles);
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

Schedule heuristic_schedule(const Problem& problem, int64_t rows, int arch) {
  const packed::Extent extent = packed::Extent::of(problem.n, problem.k);
  const Load load{static_cast<double>(rows) / problem.experts, extent,
                  std::min<int64_t>(rows, problem.experts) * extent.strips};
  Schedule s = load.rows_per_expert < kRowGroup ? for_few_rows(load) : for_many_rows(load);
  if (has_short_k(problem)) {
    s.panels_per_item = by_rows(load.rows_per_expert, {{12, 4}, {64, 14}}, 28);
    s.stream_k = 1;  // which splits such items only between panels
  }
  // From here on, it keeps the activations in L2.
  constexpr int kRowsThatEvictFirst = 24;
  s.evict_first = prefers_evict_first(problem, rows) || load.rows_per_expert >= kRowsThatEvictFirst ? 1 : 0;
  s = nearest_runnable(s, problem, arch);
  s.stages = preferred_stages(s, problem, arch);
  return s;
}

}  // namespace chord
