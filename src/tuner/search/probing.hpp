// Races a winner against what ran before, outward from its own size.
#pragma once

#include "results/coverage.hpp"
#include "search/sweep.hpp"

namespace chord {

/// Races the best finalist that wins at the task's own size along `territory`. `loaded` gets each scenario
/// that this loads. proven_range() then narrows the result's range.
Coverage probe_coverage(Backend& backend, const Task& task, const SweepResult& result, const Resolver& before,
                        RowRange territory, std::vector<Scenario>& loaded);

}  // namespace chord
