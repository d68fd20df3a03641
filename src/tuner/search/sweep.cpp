#include "search/sweep.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "search/method.hpp"
#include "search/space.hpp"

namespace chord {
namespace {

bool same_shape(Schedule a, const Schedule& b) {
  a.stages = b.stages;
  a.evict_first = b.evict_first;
  return a == b;
}

/// The fastest variation of each shape, then the fastest of their other variations.
std::vector<Schedule> choose_finalists(const std::vector<TrialResult>& trials,
                                       const std::vector<Schedule>& shapes) {
  const auto has_shape = [](const std::vector<Schedule>& list, const Schedule& schedule) {
    return std::ranges::any_of(list, [&](const Schedule& other) { return same_shape(schedule, other); });
  };
  std::vector<Schedule> chosen;
  std::vector<Schedule> others;
  for (const Schedule& schedule : fastest(trials, trials.size())) {
    if (has_shape(shapes, schedule)) (has_shape(chosen, schedule) ? others : chosen).push_back(schedule);
  }
  std::ranges::copy(others, std::back_inserter(chosen));
  chosen.resize(std::min(chosen.size(), kFinalists));
  return chosen;
}

/// Races what `choose()` returns. If that loses the backend, each runs alone, which finds the one at fault
/// and rejects its trial; if none is left, the next are chosen.
template <class Choose>
std::vector<Finalist> race_safely(Backend& backend, std::vector<TrialResult>& trials, double seconds,
                                  Choose choose) {
  std::vector<Finalist> finished;
  for (auto schedules = choose(); finished.empty() && !schedules.empty(); schedules = choose()) {
    try {
      return race(backend, schedules, seconds);
    } catch (const BackendLost&) {
      for (const Schedule& schedule : schedules) {
        try {
          finished.push_back(race(backend, {schedule}, seconds).front());
        } catch (const BackendLost& lost) {
          *std::ranges::find(trials, schedule, &TrialResult::schedule) = {schedule, lost.what(), 0};
        }
      }
    }
  }
  return finished;
}

const Finalist* find(const std::vector<Finalist>& finalists, const Schedule& schedule) {
  const auto found = std::ranges::find(finalists, schedule, &Finalist::schedule);
  return found == finalists.end() ? nullptr : &*found;
}

/// The last race is run twice. How far the two disagree on the winner's lead over the incumbent is its noise.
template <class Choose>
void run_final(Backend& backend, SweepResult& result, const Schedule& incumbent, Choose choose) {
  const std::vector<Finalist> first = race_safely(backend, result.trials, kFinalistSeconds / 2, choose);
  const std::vector<Finalist> second = race_safely(backend, result.trials, kFinalistSeconds / 2, choose);
  for (Finalist both : second) {
    if (const Finalist* earlier = find(first, both.schedule))
      std::ranges::transform(both.us, earlier->us, both.us.begin(),
                             [](double a, double b) { return as_stored((a + b) / 2); });
    result.finalists.push_back(std::move(both));
  }
  result.incumbent = incumbent;
  result.noise = kLeastNoise;
  if (result.finalists.empty()) return;
  const Schedule best = ranked(result.finalists).front().schedule;
  std::vector<double> leads;
  for (const std::vector<Finalist>* round : {&first, &second}) {
    const Finalist* old = find(*round, incumbent);
    const Finalist* challenger = find(*round, best);
    if (old == nullptr || challenger == nullptr) return;
    leads.push_back(geometric_mean(old->us) / geometric_mean(challenger->us));
  }
  result.noise = std::max(kLeastNoise, std::round(std::abs(leads[0] - leads[1]) * 1e4) / 1e4);
}

/// Only `chord explain` uses it, so a machine without cuBLAS still tunes.
double floor_of(Backend& backend) try {
  return as_stored(geometric_mean(backend.floors(kFloorSeconds)));
} catch (const Error& error) {
  if (error.status() != CHORD_UNSUPPORTED_DEVICE) throw;
  return 0;
}

}  // namespace

std::vector<TrialResult> try_all(Backend& backend, const std::vector<Schedule>& candidates) {
  std::vector<TrialResult> results;
  for (const Schedule& schedule : candidates) {
    try {
      const Trial trial = backend.try_candidate(schedule);
      results.push_back(
          {schedule, trial.rejection, trial.rejection.empty() ? as_stored(geometric_mean(trial.us)) : 0});
    } catch (const BackendLost& lost) {
      results.push_back({schedule, lost.what(), 0});
    }
  }
  return results;
}

std::vector<Finalist> race(Backend& backend, const std::vector<Schedule>& schedules, double seconds) {
  std::vector<Finalist> finalists;
  for (Times us : backend.race(schedules, seconds)) {
    std::ranges::transform(us, us.begin(), as_stored);
    finalists.push_back({schedules.at(finalists.size()), std::move(us)});
  }
  return finalists;
}

std::vector<TrialResult> try_whole_space(Backend& backend, const Scenario& scenario, int arch) {
  constexpr double kHopeless = 1.25;  // no stage depth or L2 policy makes up this much
  const std::vector<TrialResult> first =
      try_all(backend, unpruned_candidates(scenario.problem, scenario.rows(), arch));
  std::vector<TrialResult> trials = first;
  for (const Schedule& best : fastest(first, 1)) {
    const double limit = kHopeless * std::ranges::find(first, best, &TrialResult::schedule)->us;
    for (const TrialResult& trial : first) {
      if (!trial.rejection.empty() || trial.us > limit) continue;
      std::ranges::move(try_all(backend, variations(trial.schedule, scenario.problem, arch)),
                        std::back_inserter(trials));
    }
  }
  return trials;
}

SweepResult sweep(Backend& backend, const Task& task, int arch, const Schedule& incumbent, bool exhaustive) {
  const Scenario& scenario = task.search;
  backend.load(scenario);
  SweepResult result;
  result.trials = exhaustive ? try_whole_space(backend, scenario, arch)
                             : try_all(backend, first_candidates(scenario.problem, scenario.rows(), arch));

  // The short pass flatters whatever runs first, on a card that has not reached its power limit yet.
  for (const Finalist& f :
       race_safely(backend, result.trials, kHeatSeconds, [&] { return fastest(result.trials, kHeatSize); })) {
    result.heat.push_back({f.schedule, "", as_stored(geometric_mean(f.us))});
  }
  const std::vector<Schedule> shapes = fastest(result.heat, kRefined);
  const auto try_once = [&](const Schedule& schedule) {
    if (std::ranges::count(result.trials, schedule, &TrialResult::schedule) == 0)
      result.trials.push_back(try_all(backend, {schedule}).front());
  };
  for (const Schedule& shape : shapes)
    std::ranges::for_each(variations(shape, scenario.problem, arch), try_once);
  try_once(incumbent);

  backend.load(task.unseen);
  run_final(backend, result, incumbent, [&] {
    std::vector<Schedule> chosen = choose_finalists(result.trials, shapes);
    const bool sound = std::ranges::find(result.trials, incumbent, &TrialResult::schedule)->rejection.empty();
    if (sound && std::ranges::count(chosen, incumbent) == 0) chosen.push_back(incumbent);
    return chosen;
  });
  result.floor_us = floor_of(backend);
  return result;
}

}  // namespace chord
