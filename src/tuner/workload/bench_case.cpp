#include "workload/bench_case.hpp"

#include <algorithm>

#include "api/arguments.hpp"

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
    for (const chord_layout layout : profile.layouts) groups.push_back({layout, "remote", profile.tokens});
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

Draw draw_of(const Profile& profile, const BenchCase& bench_case, bool skewed) {
  check_range(bench_case.size, 1, CHORD_MAX_ROWS / CHORD_MAX_TOP_K, "the size");
  Draw draw = profile.draw(skewed ? Traffic::kSkewed : Traffic::kUniform, bench_case.size, kBenchSeed);
  if (bench_case.phase == "remote") return draw;

  // The other phases follow the published benchmarks, in which every route is local.
  draw.total_experts = draw.local_experts;
  draw.top_k = std::min(draw.top_k, draw.local_experts);
  if (bench_case.layout != CHORD_LAYOUT_INDEXED) {
    draw.traffic = skewed ? Traffic::kSkewed : Traffic::kBalanced;
    draw.tokens = bench_case.size * draw.local_experts;
    draw.top_k = 1;
  } else if (bench_case.phase == "prefill") {
    draw.tokens = ceil_div(bench_case.size, profile.ep);
  }
  return draw;
}

}  // namespace chord
