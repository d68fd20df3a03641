#include "search/progress.hpp"

#include <algorithm>
#include <utility>

namespace chord {

Progress::Progress(std::ostream& out, const std::vector<Task>& tasks, int arch)
    : out_(out), arch_(arch), count_(tasks.size()) {
  for (const Task& task : tasks) expected_left_ += expected_seconds(task, arch);
}

void Progress::finished(const Task& task, const SweepResult& result, const Schedule& chosen, bool resumed) {
  const std::lock_guard lock(mutex_);
  for (const TrialResult& trial : result.trials) {
    if (!trial.rejection.empty())
      out_ << fmt::format("rejected {}: {}\n", name_of(trial.schedule), trial.rejection);
  }
  if (result.finalists.empty()) return;
  const Scenario& scenario = task.unseen;
  const std::string place =
      fmt::format("{} {} {} rows", name_of(scenario.problem.layout), scenario.projection(), scenario.rows());
  const Finalist& winner = *std::ranges::find(result.finalists, chosen, &Finalist::schedule);
  replaced_ += result.incumbent != winner.schedule ? 1 : 0;
  for (const Finalist& rival : result.finalists) {
    for (size_t draw = 0; draw < rival.us.size(); ++draw) {
      if (const double regret = winner.us[draw] / rival.us[draw]; regret > worst_regret_) {
        worst_regret_ = regret;
        worst_place_ = fmt::format("{}, {} routing of {} tokens", place,
                                   name_of(scenario.draws[draw].traffic), scenario.draws[draw].tokens);
      }
    }
  }

  const double expected = expected_seconds(task, arch_);
  expected_left_ = std::max(0.0, expected_left_ - expected);
  if (!resumed) expected_so_far_ += expected;
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
  out_ << fmt::format("[{}/{}] {}: {} {:.1f} us; {}\n", ++done_, count_, place, name_of(winner.schedule),
                      geometric_mean(winner.us),
                      resumed
                          ? "from the journal"
                          : fmt::format("{:.0f} s left", elapsed.count() * expected_left_ / expected_so_far_))
       << std::flush;
}

void Progress::check(const Clocks& clocks) {
  const std::lock_guard lock(mutex_);
  const auto once = [&](const std::string& warning, bool& given) {
    if (!warning.empty() && !std::exchange(given, true)) out_ << warning;
  };
  once(throttle_warning(clocks), warned_of_clocks_);
  once(sharing_warning(clocks), warned_of_processes_);
}

void Progress::summarise() {
  const std::lock_guard lock(mutex_);
  if (done_ == 0) return;
  out_ << fmt::format(
      "{} of {} incumbents were beaten by more than the noise.\n"
      "Worst regret among the finalists on one unseen draw: {:.1f}%, at {}.\n",
      replaced_, done_, 100 * (worst_regret_ - 1), worst_place_);
}

}  // namespace chord
