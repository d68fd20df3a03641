// The search at one size: a short pass over the candidates, then two races of the best.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "search/backend.hpp"
#include "search/tasks.hpp"

namespace chord {

struct TrialResult {
  Schedule schedule{};
  std::string rejection;
  double us = 0;  // the geometric mean over the draws
};

struct Finalist {
  Schedule schedule{};
  Times us;
};

struct SweepResult {
  std::vector<TrialResult> trials;
  std::vector<TrialResult> heat;
  std::vector<Finalist> finalists;  // on routing that the search did not see
  std::optional<Schedule> incumbent;
  double noise = 0;     // of the last race, as a fraction
  double floor_us = 0;  // the geometric mean over its draws; 0 if unknown
};

/// Rounded to four digits.
double as_stored(double value);

/// Every draw counts the same, however many of its routes were local.
double geometric_mean(const Times& us);

/// Fastest first; ties keep their order.
std::vector<Finalist> ranked(std::vector<Finalist> finalists);

/// The same, but the incumbent comes first unless it was beaten by more than the noise.
std::vector<Finalist> standings(const SweepResult& result);

/// The fastest `count` schedules that passed their check.
std::vector<Schedule> fastest(std::vector<TrialResult> trials, size_t count);

/// These work on the scenario that the backend has loaded. A candidate that loses the backend is rejected.
std::vector<TrialResult> try_all(Backend& backend, const std::vector<Schedule>& candidates);
std::vector<Finalist> race(Backend& backend, const std::vector<Schedule>& schedules, double seconds);

/// Every unpruned candidate, and the variations of all that come near the best.
std::vector<TrialResult> try_whole_space(Backend& backend, const Scenario& scenario, int arch);

/// Times are rounded to four digits, as they are stored, so that a replay selects the same.
SweepResult sweep(Backend& backend, const Task& task, int arch, const Schedule& incumbent,
                  bool exhaustive = false);

}  // namespace chord
