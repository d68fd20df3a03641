#include "search/space.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <span>

#include "device/pipeline/shared_memory.hpp"
#include "resolver/heuristic.hpp"

namespace chord {
namespace {

// A taller block_m costs only stages, so each of these is about the tallest at some depth of the ring.
constexpr std::array kBlockMs{32, 64, 96, 144};
constexpr std::array kBlockMsInLittleMemory{16, 32, 48, 64};
constexpr std::array kEveryBlockM{16, 32, 40, 64, 96, 128, 144, 152};

std::vector<int> block_ms(const Variant& variant, std::span<const int> wanted) {
  std::vector<int> heights;
  std::ranges::copy_if(wanted, std::back_inserter(heights), [&](int m) { return m < variant.max_block_m; });
  heights.push_back(variant.max_block_m);
  return heights;
}

std::vector<int> item_sizes(const Problem& problem) {
  return has_short_k(problem) ? std::vector{1, 4, 14, 28} : std::vector{1};
}

/// Before they are fitted to the card.
std::vector<Schedule> every_shape(const Problem& problem, int64_t rows, int arch,
                                  std::span<const int> heights) {
  const int evict_first = prefers_evict_first(problem, rows) ? 1 : 0;
  std::vector<Schedule> schedules;
  for (const Variant& variant : kVariants) {
    if (!runs_on(variant, problem.format, arch)) continue;
    for (const int block_m : block_ms(variant, heights)) {
      for (const int panels : item_sizes(problem)) {
        for (const int stream_k : {0, 1}) {
          schedules.push_back({variant.math, block_m, variant.block_n, 0, variant.ctas_per_sm, panels,
                               stream_k, evict_first});
        }
      }
    }
  }
  return schedules;
}

/// Several shapes may shrink to one.
std::vector<Schedule> fitted(const std::vector<Schedule>& shapes, const Problem& problem, int arch) {
  std::vector<Schedule> schedules;
  for (const Schedule& shape : shapes) {
    Schedule s = nearest_runnable(shape, problem, arch);
    s.stages = preferred_stages(s, problem, arch);
    if (std::ranges::count(schedules, s) == 0) schedules.push_back(s);
  }
  return schedules;
}

bool is_tallest_of_family(const Schedule& s) {
  return std::ranges::none_of(
      kVariants, [&](const Variant& v) { return v.math == s.math && v.max_block_m > s.block_m; });
}

bool suits(const Schedule& s, const Problem& problem, int64_t rows, int arch) {
  const int64_t rows_per_expert = rows / problem.experts;
  // A short K is never split, so there stream-K matters only for items of several panels, which it evens out.
  if (has_short_k(problem) && (s.stream_k != 0) != (s.panels_per_item > 1)) return false;
  if (s.panels_per_item > 14 && rows_per_expert < 64) return false;
  if (s.block_m > std::max<int64_t>(64, 16 * rows_per_expert)) return false;
  if (is_tallest_of_family(s)) return true;
  if (has_short_k(problem) && s.block_n > packed::kStripChannels && rows_per_expert <= int64_t{2} * s.block_m)
    return true;
  const int64_t enough = s.math == main_math(arch) ? 96 : 128;
  return s.block_m >= std::min(rows_per_expert, enough);
}

}  // namespace

std::vector<Schedule> first_candidates(const Problem& problem, int64_t rows, int arch) {
  constexpr int kLittleKib = 128;
  std::vector<Schedule> schedules = every_shape(
      problem, rows, arch, architecture(arch).shared_kib < kLittleKib ? kBlockMsInLittleMemory : kBlockMs);
  std::erase_if(schedules, [&](const Schedule& s) { return !suits(s, problem, rows, arch); });
  return fitted(schedules, problem, arch);
}

std::vector<Schedule> variations(const Schedule& schedule, const Problem& problem, int arch) {
  const int deepest = deepest_stages(schedule, problem, arch);
  std::vector<Schedule> schedules;
  schedules.emplace_back(schedule).evict_first = 1 - schedule.evict_first;
  for (const int stages :
       std::set{deepest, std::max(kMinStages, deepest * 3 / 4), std::max(kMinStages, deepest / 2)}) {
    if (stages != schedule.stages) schedules.emplace_back(schedule).stages = stages;
  }
  return schedules;
}

std::vector<Schedule> unpruned_candidates(const Problem& problem, int64_t rows, int arch) {
  return fitted(every_shape(problem, rows, arch, kEveryBlockM), problem, arch);
}

}  // namespace chord
