// What a benchmark case's phase and size mean. docs/performance.md has the table.
#pragma once

#include <string>
#include <vector>

#include "profile/profile.hpp"

namespace chord {

/// The tuner's seeds start far above this one.
constexpr uint64_t kBenchSeed = 1;

struct BenchCase {
  chord_layout layout = CHORD_LAYOUT_INDEXED;
  std::string phase;
  int size = 0;
};

/// Empty fields select everything. With sizes, they replace the profile's.
struct CaseFilter {
  std::vector<chord_layout> layouts;
  std::vector<std::string> phases;
  std::vector<int> sizes;
};

void check_phase(const std::string& phase);

/// A profile with no `bench` key is measured at its tuning sizes, in phase `remote`. One that lists no layer
/// cases has those of the indexed layout, if the filter names the layer.
std::vector<BenchCase> select_cases(const Profile& profile, const CaseFilter& filter);

Draw draw_of(const Profile& profile, const BenchCase& bench_case, Traffic traffic);

}  // namespace chord
