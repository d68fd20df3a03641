#include "search/tune.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <set>

#include "api/error.hpp"
#include "search/method.hpp"
#include "search/space.hpp"
#include "tables/store.hpp"

namespace chord {
namespace {

class Progress {
 public:
  Progress(std::ostream& out, const std::vector<std::vector<Scenario>>& problems, int arch)
      : out_(out), arch_(arch) {
    for (const auto& scenarios : problems) {
      count_ += scenarios.size();
      for (const Scenario& scenario : scenarios) expected_ += expected_seconds(scenario, arch);
    }
  }

  void report(const Scenario& scenario, const SweepResult& result) {
    for (const TrialResult& trial : result.trials) {
      if (!trial.rejection.empty())
        out_ << fmt::format("rejected {}: {}\n", name_of(trial.schedule), trial.rejection);
    }
    if (result.finalists.empty()) {
      throw Error(CHORD_INTERNAL_ERROR, fmt::format("every candidate failed on {} at {} rows",
                                                    name_of(scenario.problem), scenario.rows()));
    }
    expected_so_far_ += expected_seconds(scenario, arch_);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
    const Finalist best = ranked(result.finalists).front();
    out_ << fmt::format("[{}/{}] {} {} {} rows: {} {:.1f} us; {:.0f} s left\n", ++done_, count_,
                        name_of(scenario.problem.layout), scenario.projection(), scenario.rows(),
                        name_of(best.schedule), geometric_mean(best.us),
                        elapsed.count() * std::max(0.0, expected_ / expected_so_far_ - 1))
         << std::flush;
  }

 private:
  std::ostream& out_;
  int arch_;
  size_t count_ = 0;
  size_t done_ = 0;
  double expected_ = 0;
  double expected_so_far_ = 0;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// A range ends at the geometric mean of two sizes. With no neighbour on that side, it is the size itself.
int tokens_at(const std::vector<int>& sizes, size_t i, Place place) {
  const double own = sizes[i];
  if (place == Place::kLowEnd && i > 0)
    return static_cast<int>(std::ceil(std::max(own / kReach, std::sqrt(own * sizes[i - 1]))));
  if (place == Place::kHighEnd && i + 1 < sizes.size())
    return static_cast<int>(std::min(own * kReach, std::sqrt(own * sizes[i + 1])));
  return sizes[i];
}

std::vector<Draw> draws_at(const Profile& profile, size_t i) {
  const int64_t rows_per_expert = int64_t{profile.tokens[i]} * profile.top_k / profile.experts;
  std::vector<Draw> draws;
  for (int repeat = 0; repeat < (rows_per_expert < kFewRowsPerExpert ? 2 : 1); ++repeat) {
    for (const auto& [traffic, place] : kTuningDraws) {
      draws.push_back(profile.draw(traffic, tokens_at(profile.tokens, i, place),
                                   first_tuning_seed(profile.tokens[i]) + draws.size()));
    }
  }
  return draws;
}

Point point_of(const Scenario& scenario, const Card& card, SweepResult result) {
  std::set<int> sizes;
  for (const Draw& draw : scenario.draws) sizes.insert(draw.tokens);
  const Draw& first = scenario.draws.front();
  return {.rows = scenario.rows(),
          .provenance = {{"tokens", first.tokens},
                         {"routing",
                          fmt::format("top {} of {}: {} draws, uniform and skewed, of {} tokens", first.top_k,
                                      first.total_experts, scenario.draws.size(), fmt::join(sizes, ", "))},
                         {"seed", first.seed},
                         {"device", card.device},
                         {"driver", card.driver},
                         {"toolkit", card.toolkit},
                         {"kernel", kernel_hash()}},
          .result = std::move(result)};
}

}  // namespace

std::vector<std::vector<Scenario>> tuning_scenarios(const Profile& profile) {
  std::vector<std::vector<Scenario>> problems;
  for (const chord_layout layout : profile.layouts) {
    for (const bool down : {false, true}) {
      std::vector<Scenario>& scenarios = problems.emplace_back();
      for (size_t i = 0; i < profile.tokens.size(); ++i) {
        Scenario scenario{profile.problem(layout, down), down, draws_at(profile, i)};
        if (!scenarios.empty() && scenarios.back().rows() == scenario.rows()) scenarios.pop_back();
        scenarios.push_back(std::move(scenario));
      }
    }
  }
  return problems;
}

double expected_seconds(const Scenario& scenario, int arch) {
  constexpr double kFlopsPerSecond = 5e14;
  constexpr double kWeightsPerSecond = 7e12;
  constexpr double kReferenceCalls = 60;  // drawing the routing and computing the reference
  const Problem& p = scenario.problem;
  const auto rows = static_cast<double>(scenario.rows());
  const double weights = static_cast<double>(p.n) * p.k;
  const double call =
      weights * (std::min<double>(rows, p.experts) / kWeightsPerSecond + 2 * rows / kFlopsPerSecond);
  const auto trials = static_cast<double>(first_candidates(p, scenario.rows(), arch).size() + 3 * kRefined);
  return trials * (kTrialSeconds + static_cast<double>(scenario.draws.size() + 2) * call) +
         kReferenceCalls * call + kHeatSize * kHeatSeconds + (kFinalists + 1) * kFinalistSeconds;
}

std::string tune(Backend& backend, const Profile& profile, const std::filesystem::path& tables,
                 std::ostream& progress) {
  const Card card = backend.card();
  if (card.arch != profile.arch) {
    throw Error(
        CHORD_UNSUPPORTED_DEVICE,
        fmt::format("cannot measure {} on this {}, which is {}; --estimate writes estimated entries instead",
                    arch_name(profile.arch), card.device, arch_name(card.arch)));
  }
  std::string ran_on = card_of(card.device);
  if (!profile.card.empty() && ran_on != profile.card) {
    progress << fmt::format("notice: the profile is for {}, but this is a {}; results are filed under {}\n",
                            profile.card, card.device, ran_on);
  }
  const Store store(tables);
  store.check_writable(card.arch, ran_on, profile.problems());

  const auto problems = tuning_scenarios(profile);
  Progress report(progress, problems, card.arch);
  for (const std::vector<Scenario>& scenarios : problems) {
    Measurements measurements{card.arch, ran_on, scenarios.front().problem, {}};
    for (const Scenario& scenario : scenarios) {
      SweepResult result = sweep(backend, scenario, card.arch);
      report.report(scenario, result);
      progress << throttle_warning(backend.clocks());
      measurements.points.push_back(point_of(scenario, card, std::move(result)));
    }
    store.add(measurements);
  }
  return ran_on;
}

}  // namespace chord
