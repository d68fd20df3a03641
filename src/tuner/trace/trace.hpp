// Recorded traffic, and draws from it. docs/tuning.md gives the formats.
#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "profile/profile.hpp"
#include "trace/array.hpp"

namespace chord {

/// A *step* is a token's expert ids, a batch's, or a batch's count for each expert.
class Trace {
 public:
  /// [steps, width] or [steps, layers, width]. A width of top_k means ids, and one of the experts counts.
  /// `given_axes`, or else the array's own, name its axes instead.
  Trace(IntegerArray array, const Profile& profile, const std::vector<std::string>& given_axes = {});

  /// The draw with counts of its size, from consecutive steps of one layer on one rank. Its seed chooses
  /// them.
  [[nodiscard]] Draw sample(Draw draw) const;

  /// What was read, and its skew.
  [[nodiscard]] std::string describe() const;

 private:
  [[nodiscard]] std::span<const int32_t> step_of(size_t step, size_t layer) const;

  /// Calls `visit(expert, routes)` for a step.
  template <class Visit>
  void for_each_route(size_t step, size_t layer, Visit visit) const;

  std::vector<int32_t> values_;
  size_t steps_ = 0;
  size_t layers_ = 1;
  size_t width_ = 0;
  bool holds_ids_ = false;
  bool holds_tokens_ = false;  // each step is one
  size_t dropped_ = 0;
  size_t assumed_axes_ = 0;  // how many, if the user named none
  int experts_;
  int local_experts_;
  std::vector<std::vector<int64_t>> totals_;  // [layer][expert]
  std::vector<std::pair<size_t, int>> busy_;  // the layers and ranks that have routes
};

/// A .npy, JSON or JSON Lines file. Errors name it.
Trace read_trace(const std::filesystem::path& path, const Profile& profile,
                 const std::vector<std::string>& axes = {});

}  // namespace chord
