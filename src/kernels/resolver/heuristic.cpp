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
  check_format_runs_on(problem.format, arch);
  const int64_t rows_per_expert = rows / problem.experts;
  Schedule s{};
  s.math = main_math(arch);
  const bool has_few_rows = rows_per_expert < kRowGroup;
  s.block_n = has_few_rows ? 128 : 256;
  s.ctas_per_sm = has_few_rows ? 2 : 1;
  // Splitting tall tiles costs more than it evens out, unless K is long. A short K is only ever split between
  // panels.
  constexpr int kLongK = 4096;
  s.stream_k = has_few_rows || problem.k >= kLongK || has_short_k(problem) ? 1 : 0;
  s.evict_first = prefers_evict_first(problem, rows) ? 1 : 0;
  // Two CTAs share an SM's memory, and have no stage to spare for a taller tile.
  const int64_t more_rows = has_few_rows ? 0 : rows_per_expert / 4 * 2 * kRowGroup;
  s.block_m = static_cast<int>(std::min<int64_t>(64 + more_rows, variant_of(s, problem.format)->max_block_m));
  s.stages = preferred_stages(s, problem, arch);
  s.panels_per_item = has_short_k(problem) ? 4 : 1;
  return s;
}

}  // namespace chord
