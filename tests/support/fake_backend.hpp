// A backend with made-up times, for testing what lies above the GPU.
#pragma once

#include <functional>

#include "profile/profile.hpp"
#include "search/backend.hpp"

namespace chord {

class FakeBackend : public Backend {
 public:
  Card card() override { return fake_card; }
  Clocks clocks() override { return fake_clocks; }
  void load(const Scenario& scenario) override { scenario_ = scenario; }

  Trial try_candidate(const Schedule& schedule) override {
    std::string rejection = check(schedule);
    return {rejection, rejection.empty() ? times(schedule) : Times{}};
  }

  std::vector<Times> race(const std::vector<Schedule>& schedules, double /*seconds*/) override {
    std::vector<Times> all;
    for (const Schedule& schedule : schedules) {
      on_race(schedule);
      all.push_back(times(schedule));
      const double factor = race_factor(schedule, scenario_);
      for (double& us : all.back()) us *= factor;
    }
    return all;
  }

  Times floors(double /*seconds*/) override { return Times(scenario_.draws.size(), 80); }

  Card fake_card{"NVIDIA H200", 90, 132, "580.1", "13.0"};
  Clocks fake_clocks{1350, 1980, false, 1};
  std::function<std::string(const Schedule&)> check = [](const Schedule&) { return ""; };
  std::function<void(const Schedule&)> on_race = [](const Schedule&) {};
  std::function<double(const Schedule&, const Scenario&)> race_factor = [](const Schedule&, const Scenario&) {
    return 1;
  };

 private:
  /// The best tile is as tall as an expert's rows; then narrow, shallow and plain schedules win.
  [[nodiscard]] Times times(const Schedule& s) const {
    const auto misfit =
        static_cast<double>(std::abs(s.block_m - scenario_.rows() / scenario_.problem.experts));
    return Times(scenario_.draws.size(), 100 + misfit + 3 * static_cast<int>(s.math) + s.block_n / 128.0 +
                                             s.ctas_per_sm + s.stream_k + s.stages / 7.0);
  }

  Scenario scenario_;
};

/// A shape that no built-in entry has, so that its incumbent is the heuristic's whatever the tables hold.
inline Profile untuned_ep8(std::vector<int> tokens) {
  return {"test", "h200", 90, 384, 8, 7040, 2048, 8, 1, {CHORD_LAYOUT_INDEXED}, std::move(tokens), {}};
}

inline Profile kimi_ep8(std::vector<int> tokens) {
  return {"test", "h200", 90, 384, 8, 7168, 2048, 8, 1, {CHORD_LAYOUT_INDEXED}, std::move(tokens), {}};
}

}  // namespace chord
