// The search at one size: a short pass over the candidates, then two races of the best.
#pragma once

#include <vector>

#include "search/backend.hpp"
#include "search/tasks.hpp"

namespace chord {

/// These work on the scenario that the backend has loaded. A candidate that loses the backend is rejected.
std::vector<TrialResult> try_all(Backend& backend, const std::vector<Schedule>& candidates);
std::vector<Finalist> race(Backend& backend, const std::vector<Schedule>& schedules, double seconds);

/// Every unpruned candidate, and the variations of all that come near the best.
std::vector<TrialResult> try_whole_space(Backend& backend, const Scenario& scenario, int arch);

/// Times are rounded to four digits, as they are stored, so that a replay selects the same.
SweepResult sweep(Backend& backend, const Task& task, int arch, const Schedule& incumbent,
                  bool exhaustive = false);

}  // namespace chord
