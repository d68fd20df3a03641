// What `chord tune` says while it runs. Any thread may call it.
#pragma once

#include <chrono>
#include <mutex>
#include <ostream>

#include "search/sweep.hpp"
#include "search/tasks.hpp"

namespace chord {

class Progress {
 public:
  Progress(std::ostream& out, const std::vector<Task>& tasks, int arch);

  /// `resumed`: all of it came from the journal.
  void finished(const Task& task, const SweepResult& result, const Schedule& chosen, bool resumed);

  /// Each kind of warning is given once.
  void check(const Clocks& clocks);

  /// How many incumbents were replaced, and how far the winners are from the best on any one unseen draw.
  void summarise();

 private:
  std::mutex mutex_;
  std::ostream& out_;
  int arch_;
  size_t count_;
  size_t done_ = 0;
  size_t replaced_ = 0;
  double expected_left_ = 0;
  double expected_so_far_ = 0;
  double worst_regret_ = 0;
  std::string worst_place_;
  bool warned_of_clocks_ = false;
  bool warned_of_processes_ = false;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace chord
