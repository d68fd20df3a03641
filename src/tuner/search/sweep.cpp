#include "search/sweep.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "search/method.hpp"
#include "search/space.hpp"

namespace chord {
namespace {

double as_stored(double us) { return std::stod(fmt::format("{:.4g}", us)); }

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

}  // namespace

double geometric_mean(const Times& us) {
  double logs = 0;
  for (const double time : us) logs += std::log(time);
  return std::exp(logs / static_cast<double>(us.size()));
}

std::vector<Finalist> ranked(std::vector<Finalist> finalists) {
  // A product, not logarithms, whose last bits differ between maths libraries.
  std::ranges::stable_sort(finalists, {}, [](const Finalist& f) {
    return std::accumulate(f.us.begin(), f.us.end(), 1.0, std::multiplies{});
  });
  return finalists;
}

std::vector<Schedule> fastest(std::vector<TrialResult> trials, size_t count) {
  std::erase_if(trials, [](const TrialResult& trial) { return !trial.rejection.empty(); });
  std::ranges::stable_sort(trials, {}, &TrialResult::us);
  std::vector<Schedule> schedules(std::min(count, trials.size()));
  for (size_t i = 0; i < schedules.size(); ++i) schedules[i] = trials[i].schedule;
  return schedules;
}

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
      std::ranges::move(try_all(backend, variations(trial.schedule, scenario.problem)),
                        std::back_inserter(trials));
    }
  }
  return trials;
}

SweepResult sweep(Backend& backend, const Scenario& scenario, int arch) {
  backend.load(scenario);
  SweepResult result;
  result.trials = try_all(backend, first_candidates(scenario.problem, scenario.rows(), arch));

  // The short pass flatters whatever runs first, on a card that has not reached its power limit yet.
  for (const Finalist& f :
       race_safely(backend, result.trials, kHeatSeconds, [&] { return fastest(result.trials, kHeatSize); })) {
    result.heat.push_back({f.schedule, "", as_stored(geometric_mean(f.us))});
  }
  const std::vector<Schedule> shapes = fastest(result.heat, kRefined);
  for (const Schedule& schedule : shapes) {
    std::ranges::move(try_all(backend, variations(schedule, scenario.problem)),
                      std::back_inserter(result.trials));
  }
  result.finalists = race_safely(backend, result.trials, kFinalistSeconds,
                                 [&] { return choose_finalists(result.trials, shapes); });
  return result;
}

}  // namespace chord
