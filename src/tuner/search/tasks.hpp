// The points that a profile asks for, and their routing draws.
#pragma once

#include "profile/profile.hpp"
#include "trace/trace.hpp"

namespace chord {

/// One projection at one size.
struct Task {
  Scenario search;
  Scenario unseen;  // the same with other seeds, for the last race
  const Trace* trace = nullptr;

  [[nodiscard]] int64_t rows_of(int tokens) const;

  /// The batches whose rows are nearest to `rows`, from below and from above.
  [[nodiscard]] std::array<int, 2> tokens_around(int64_t rows) const;

  /// Fresh draws of another size.
  [[nodiscard]] Scenario probe(int tokens) const;
};

/// By problem, then by ascending size. Sizes with the same key are tuned once. `trace` may be null.
std::vector<Task> tuning_tasks(const Profile& profile, const Trace* trace = nullptr);

/// A rough guess for an H200, which the progress report corrects as it goes.
double expected_seconds(const Task& task, int arch);

}  // namespace chord
