#include "resolver/heuristic.hpp"

#include <algorithm>

namespace chord {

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

// Tiles are only as wide as their rows, so a generous block_m costs nothing but stages.
Schedule heuristic_schedule(const Problem& problem, int64_t rows, int arch) {
  const int64_t rows_per_expert = rows / problem.experts;
  Schedule s{};
  s.math = main_math(arch);
  s.block_n = 256;
  s.ctas_per_sm = 1;
  // Splitting tall tiles costs more than it evens out. A short K is only ever split between panels.
  s.stream_k = rows_per_expert < kRowGroup || has_short_k(problem) ? 1 : 0;
  s.evict_first = prefers_evict_first(problem, rows) ? 1 : 0;
  s.block_m = static_cast<int>(
      std::min<int64_t>(64 + rows_per_expert / 4 * 2 * kRowGroup, variant_of(s)->max_block_m));
  s.stages = preferred_stages(s, problem, arch);
  s.panels_per_item = has_short_k(problem) ? 4 : 1;
  return s;
}

}  // namespace chord
