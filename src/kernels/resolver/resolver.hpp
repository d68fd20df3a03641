// Picks the schedule of a call: this card's entry, another card's or format's, or the heuristic.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "resolver/entry.hpp"
#include "resolver/pins.hpp"

namespace chord {

struct Target {
  int arch;
  std::string card;
  int sms;
  int code_arch = arch;  // whose machine code runs, which is another only under CHORD_SIMULATE

  /// Those that a call with this chord_context.sm_limit may use.
  [[nodiscard]] int sms_within(int limit) const { return limit > 0 && limit < sms ? limit : sms; }
};

/// What a call asks of its schedule. Each field is as in chord_context.
struct Options {
  const Schedule* schedule = nullptr;
  int sm_limit = 0;
  bool batch_invariant = false;

  static Options of(const chord_context& context, const Schedule* schedule) {
    return {schedule, context.sm_limit, context.batch_invariant != 0};
  }
};

class Resolver {
 public:
  /// `entries` are of the target's architecture. Of two that are otherwise equal, the earlier wins.
  Resolver(Target target, const std::vector<Entry>& entries, Pins pins = {});

  [[nodiscard]] chord_resolution resolve(const Problem& problem, int64_t rows,
                                         const Options& options = {}) const;

  /// The entry that resolve() starts from, or null for the heuristic.
  [[nodiscard]] const Entry* best_entry(const Problem& problem, int64_t rows) const;

  /// The best of exactly this problem, and the best of its format. Either may be null.
  [[nodiscard]] const Entry* entry_for(const Problem& problem, int64_t rows) const;
  [[nodiscard]] const Entry* entry_of_format(const Problem& problem, int64_t rows) const;

  /// Whether it is of another card, or of other weights or rows than the problem's.
  [[nodiscard]] bool is_borrowed(const Entry& entry, const Problem& problem) const;

  /// Whether it was measured on the target's own card, and so yields to no later entry.
  [[nodiscard]] bool is_exact(const Entry& entry) const {
    return entry.measured && entry.card == target_.card;
  }

  /// Whether any entry was measured, and so any card of this architecture has run the kernels.
  [[nodiscard]] bool has_measurements() const;

  /// As chord_resolution.proven.
  [[nodiscard]] bool is_proven(const Problem& problem) const;

  /// One line for each entry whose schedule no longer exists.
  [[nodiscard]] const std::vector<std::string>& notices() const { return notices_; }

 private:
  [[nodiscard]] const Entry* better(const Entry* own, const Entry* other) const;
  [[nodiscard]] chord_resolution look_up(const Problem& problem, int64_t rows) const;

  Target target_;
  Pins pins_;
  std::map<Problem, std::vector<Entry>> entries_;  // best first
  std::set<Problem> shapes_;  // of the entries, so that an untuned call does not search every format
  std::vector<std::string> notices_;
  bool has_builtin_measurements_ = false;
};

}  // namespace chord
