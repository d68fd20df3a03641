#include "resolver/resolver.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "resolver/heuristic.hpp"

namespace chord {
namespace {

/// Measured before estimated; then the card itself; then its relatives, as h200 is of gh200 and h200-nvl.
std::pair<bool, int> rank(const Entry& entry, const std::string& card) {
  if (entry.card == card) return {!entry.measured, 0};
  return {!entry.measured, card.find(entry.card) != std::string::npos ? 1 : 2};
}

/// Apart from the group size.
bool has_same_weights(int format, int other) {
  return with_finest_groups(format) == with_finest_groups(other);
}

/// Such formats have nearly the same stages and times.
bool has_same_row_size(int format, int other) {
  return value_bytes(kFormats.at(format).rows) == value_bytes(kFormats.at(other).rows);
}

}  // namespace

Resolver::Resolver(Target target, const std::vector<Entry>& entries, Pins pins)
    : target_(std::move(target)), pins_(pins) {
  for (Entry entry : entries) {
    if (!format_runs_on(entry.problem.format, target_.arch)) continue;
    const Schedule runnable = nearest_runnable(entry.schedule, entry.problem, target_.arch);
    if (runnable != entry.schedule) {
      notices_.push_back(fmt::format("{} names {}, which this version lacks; using {}", name_of(entry),
                                     name_of(entry.schedule), name_of(runnable)));
      entry.schedule = runnable;
    }
    has_builtin_measurements_ |= entry.measured && !entry.from_environment;
    shapes_.insert(entry.problem.shape());
    entries_[entry.problem].push_back(std::move(entry));
  }
  for (auto& [problem, group] : entries_) {
    std::ranges::stable_sort(group, {}, [&](const Entry& entry) { return rank(entry, target_.card); });
  }
}

bool Resolver::has_measurements() const {
  return std::ranges::any_of(entries_, [](const auto& group) { return group.second.front().measured; });
}

bool Resolver::is_proven(const Problem& problem) const {
  if (has_builtin_measurements_) return true;
  const auto is_tuned = [&](const Problem& one) {
    const auto group = entries_.find(one);
    return group != entries_.end() && is_exact(group->second.front());
  };
  return is_tuned(problem) ||
         (problem.layout == CHORD_LAYOUT_LAYER && is_tuned(problem.in(CHORD_LAYOUT_INDEXED)));
}

const Entry* Resolver::entry_for(const Problem& problem, int64_t rows) const {
  const auto group = entries_.find(problem);
  if (group == entries_.end()) return nullptr;
  const auto found = std::ranges::find_if(group->second, [&](const Entry& e) { return e.covers(rows); });
  return found == group->second.end() ? nullptr : &*found;
}

/// `other` is of a call that runs nearly as this one does. That counts for more than a worse rank.
const Entry* Resolver::better(const Entry* own, const Entry* other) const {
  return own == nullptr || (other != nullptr && rank(*other, target_.card) < rank(*own, target_.card)) ? other
                                                                                                       : own;
}

const Entry* Resolver::entry_of_format(const Problem& problem, int64_t rows) const {
  const Entry* own = entry_for(problem, rows);
  return problem.layout == CHORD_LAYOUT_LAYER ? better(own, entry_for(problem.in(CHORD_LAYOUT_INDEXED), rows))
                                              : own;
}

const Entry* Resolver::best_entry(const Problem& problem, int64_t rows) const {
  const Entry* found = entry_of_format(problem, rows);
  if (!has_finest_groups(problem.format))
    found = better(found, entry_of_format(problem.as(with_finest_groups(problem.format)), rows));
  if (found != nullptr || !shapes_.contains(problem.shape())) return found;
  for (const auto is_alike : {has_same_weights, has_same_row_size}) {
    for (int other = 0; found == nullptr && other < kFormatCount; ++other) {
      if (other != problem.format && is_alike(other, problem.format))
        found = entry_of_format(problem.as(other), rows);
    }
  }
  return found;
}

bool Resolver::is_borrowed(const Entry& entry, const Problem& problem) const {
  return entry.card != target_.card || !has_same_weights(entry.problem.format, problem.format);
}

chord_resolution Resolver::look_up(const Problem& problem, int64_t rows) const {
  const Entry* e = best_entry(problem, rows);
  if (e == nullptr)
    return {
        heuristic_schedule(problem, rows, target_.arch, target_.sms), CHORD_ORIGIN_HEURISTIC, "", 0, 0, 0, 0};
  Schedule schedule = e->schedule;
  if (e->problem.format != problem.format) {
    // The tile's shape matters more than the instruction family.
    if (variant_of(schedule, problem.format) == nullptr) schedule.math = main_math(target_.arch);
    schedule = nearest_runnable(schedule, problem, target_.arch);
  }
  return {schedule,
          is_borrowed(*e, problem) ? CHORD_ORIGIN_BORROWED : CHORD_ORIGIN_EXACT,
          e->card.c_str(),
          e->rows_min,
          e->rows_max,
          e->from_environment ? 1 : 0,
          0};
}

chord_resolution Resolver::resolve(const Problem& problem, int64_t rows, const Options& options) const {
  // In batch-invariant mode, a row's bits depend only on the instructions and on where K is split.
  const bool invariant = options.batch_invariant;
  if (options.schedule != nullptr) {
    const Schedule& given = *options.schedule;
    if (const auto reason = obstacle(given, problem, target_.arch)) {
      refuse("context.schedule {} cannot run: {}", name_of(given), *reason);
    }
    if (invariant && (given.stream_k != 0 || given.math != main_math(target_.arch))) {
      refuse("context.schedule {} is not batch-invariant, which needs {} and no stream-K", name_of(given),
             name_of(main_math(target_.arch)));
    }
    return {given, CHORD_ORIGIN_PINNED, "", 0, 0, 0, 0};
  }

  chord_resolution result = look_up(problem, rows);
  if (invariant) {
    result.schedule.math = main_math(target_.arch);
    result.schedule.stream_k = 0;
    result.schedule = nearest_runnable(result.schedule, problem, target_.arch);
  }
  if (options.sm_limit > 0 && options.sm_limit < target_.sms && result.schedule.ctas_per_sm > 1) {
    // The hardware spreads CTAs over all free SMs, so only one CTA for each keeps within the limit.
    result.schedule.ctas_per_sm = 1;
    result.schedule.block_n = packed::kStripChannels;
    result.schedule.stages = preferred_stages(result.schedule, problem, target_.arch);
    result.schedule = nearest_runnable(result.schedule, problem, target_.arch);
  }
  if (pins_.any()) {
    result.schedule = apply_pins(pins_, result.schedule, problem, target_.arch, invariant);
    result.origin = CHORD_ORIGIN_PINNED;
  }
  return result;
}

}  // namespace chord
