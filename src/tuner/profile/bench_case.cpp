#include "profile/bench_case.hpp"

#include <algorithm>

#include "served/shapes.hpp"

namespace chord {
namespace {

template <class T>
bool selects(const std::vector<T>& wanted, const T& value) {
  return wanted.empty() || std::ranges::count(wanted, value) != 0;
}

}  // namespace

void check_phase(const std::string& phase) {
  if (phase != "decode" && phase != "prefill" && phase != "mix" && phase != "small" && phase != "remote") {
    refuse("'{}' is not a phase: use decode, prefill, mix, small or remote", phase);
  }
}

std::vector<BenchCase> select_cases(const Profile& profile, const CaseFilter& filter) {
  std::vector<BenchGroup> groups = profile.bench;
  if (groups.empty()) {
    for (const chord_layout layout : profile.layouts) groups.push_back({layout, "remote", profile.sizes()});
  }
  if (std::ranges::count(filter.layouts, CHORD_LAYOUT_LAYER) != 0 &&
      std::ranges::count(groups, CHORD_LAYOUT_LAYER, &BenchGroup::layout) == 0) {
    for (const BenchGroup& group : std::vector(groups)) {
      if (group.layout == CHORD_LAYOUT_INDEXED)
        groups.push_back({CHORD_LAYOUT_LAYER, group.phase, group.sizes});
    }
  }
  std::vector<BenchCase> cases;
  for (const BenchGroup& group : groups) {
    if (!selects(filter.layouts, group.layout) || !selects(filter.phases, group.phase)) continue;
    for (const int size : filter.sizes.empty() ? group.sizes : filter.sizes) {
      cases.push_back({group.layout, group.phase, size});
    }
  }
  return cases;
}

Draw draw_of(const Profile& profile, const BenchCase& bench_case, Traffic traffic) {
  check_range(bench_case.size, 1, kMaxTokens, "the size");
  Draw draw = profile.draw(traffic, bench_case.size, kBenchSeed);
  if (bench_case.phase == "remote") return draw;

  // The other phases follow the published benchmarks, in which every route is local.
  draw.total_experts = draw.local_experts;
  draw.top_k = std::min(draw.top_k, draw.local_experts);
  if (is_grouped(bench_case.layout)) {
    if (traffic == Traffic::kUniform) draw.traffic = Traffic::kBalanced;
    draw.tokens = bench_case.size * draw.local_experts;
    draw.top_k = 1;
  } else if (bench_case.phase == "prefill") {
    draw.tokens = ceil_div(bench_case.size, profile.ep);
  }
  return draw;
}

}  // namespace chord
