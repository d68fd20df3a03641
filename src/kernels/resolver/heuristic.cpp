#include "resolver/heuristic.hpp"

#include <algorithm>

namespace chord {

int preferred_stages(const Schedule& schedule, const Problem& problem) {
  const int deepest = deepest_stages(schedule, problem.experts);
  const int steps = packed::Extent::of(problem.n, problem.k).steps;
  return has_short_k(problem) && steps <= deepest ? deepest / steps * steps : deepest;
}

// Tiles are only as wide as their rows, so a generous block_m costs nothing but stages.
Schedule heuristic_schedule(const Problem& problem, int64_t rows, int arch) {
  Schedule s{.math = main_math(arch), .block_m = 0, .block_n = 256, .stages = 0, .ctas_per_sm = 1, .panels_per_item = 1, .stream_k = 1};
  const int64_t rows_per_expert = rows / problem.experts;
  s.block_m = static_cast<int>(std::min<int64_t>(64 + rows_per_expert / 4 * 2 * kRowGroup, variant_of(s)->max_block_m));
  s.stages = preferred_stages(s, problem);
  if (has_short_k(problem)) s.panels_per_item = 4;
  return s;
}

}  // namespace chord
