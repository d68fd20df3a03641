#include "results/sweep_result.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace chord {
namespace {

/// A product, not logarithms, whose last bits differ between maths libraries.
double product_of(const Times& us, double factor = 1) {
  return std::accumulate(us.begin(), us.end(), 1.0,
                         [&](double product, double time) { return product * (time * factor); });
}

}  // namespace

double in_hundredths(double value) { return std::round(value * 100) / 100; }

double as_stored(double value) { return std::stod(fmt::format("{:.4g}", value)); }

double geometric_mean(const Times& us) {
  double logs = 0;
  for (const double time : us) logs += std::log(time);
  return std::exp(logs / static_cast<double>(us.size()));
}

std::vector<Finalist> ranked(std::vector<Finalist> finalists) {
  std::ranges::stable_sort(finalists, {}, [](const Finalist& f) { return product_of(f.us); });
  return finalists;
}

std::vector<Finalist> standings(const SweepResult& result) {
  std::vector<Finalist> order = ranked(result.finalists);
  const auto incumbent =
      std::ranges::find_if(order, [&](const Finalist& f) { return f.schedule == result.incumbent; });
  if (incumbent != order.end() && product_of(incumbent->us) <= product_of(order.front().us, 1 + result.noise))
    std::rotate(order.begin(), incumbent, incumbent + 1);
  return order;
}

std::vector<Schedule> fastest(std::vector<TrialResult> trials, size_t count) {
  std::erase_if(trials, [](const TrialResult& trial) { return !trial.rejection.empty(); });
  std::ranges::stable_sort(trials, {}, &TrialResult::us);
  std::vector<Schedule> schedules(std::min(count, trials.size()));
  for (size_t i = 0; i < schedules.size(); ++i) schedules[i] = trials[i].schedule;
  return schedules;
}

}  // namespace chord
