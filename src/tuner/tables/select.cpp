#include "tables/select.hpp"

#include <algorithm>
#include <cmath>

#include "search/method.hpp"

namespace chord {
namespace {

// From this many rows per expert on, tiles are full and the best schedule no longer changes.
constexpr int64_t kSaturatedRowsPerExpert = 512;

/// Neighbours meet at their geometric mean.
int64_t last_row_of(int64_t rows, int64_t next_rows) {
  return static_cast<int64_t>(std::sqrt(static_cast<double>(rows * next_rows)));
}

Json key_of(const Measurements& m, size_t i, const std::string& card) {
  const int64_t rows = m.points[i].rows;
  int64_t low = rows <= CHORD_MAX_TOP_K ? 0 : rows / kReach;
  int64_t high = rows >= kSaturatedRowsPerExpert * m.problem.experts ? CHORD_MAX_ROWS : rows * kReach;
  if (i > 0) low = std::max(low, last_row_of(m.points[i - 1].rows, rows) + 1);
  if (i + 1 < m.points.size()) high = std::min(high, last_row_of(rows, m.points[i + 1].rows));

  Json record{{"card", card}};
  set_problem_fields(record, m.problem);
  record["rows_min"] = low;
  record["rows_max"] = std::min<int64_t>(high, CHORD_MAX_ROWS);
  return record;
}

double in_tenths(const Times& us) { return std::round(geometric_mean(us) * 10) / 10; }

Json record_of(const Finalist& f) { return {{"schedule", name_of(f.schedule)}, {"us", in_tenths(f.us)}}; }

}  // namespace

std::vector<TableEntry> select_entries(const Measurements& m) {
  std::vector<TableEntry> entries;
  for (size_t i = 0; i < m.points.size(); ++i) {
    const SweepResult& result = m.points[i].result;
    const std::vector<Finalist> order = standings(result);
    Json record = key_of(m, i, m.card);
    record["schedule"] = name_of(order.at(0).schedule);
    record["source"] = "measured";
    record["rows"] = m.points[i].rows;
    record["us"] = in_tenths(order[0].us);
    if (result.floor_us > 0) record["floor_us"] = result.floor_us;
    if (order.size() > 1) record["runner_up"] = record_of(order[1]);
    for (const Finalist& loser : std::span(order).subspan(1)) {
      if (loser.schedule == result.incumbent) record["replaced"] = record_of(loser);
    }
    for (const auto& [key, value] : m.points[i].provenance.items()) {
      if (!record.contains(key)) record[key] = value;
    }
    entries.push_back(parse_entry(record));
  }
  return entries;
}

std::vector<TableEntry> estimate_entries(const Measurements& basis, const std::string& card) {
  std::vector<TableEntry> entries;
  for (size_t i = 0; i < basis.points.size(); ++i) {
    std::vector<TrialResult> trials = basis.points[i].result.trials;
    std::erase_if(trials, [](const TrialResult& trial) { return trial.schedule.math != CHORD_MATH_MMA; });
    for (const Schedule& schedule : fastest(trials, 1)) {
      Json record = key_of(basis, i, card);
      record["schedule"] = name_of(schedule);
      record["source"] = "estimated";
      record["basis"] = basis.card;
      entries.push_back(parse_entry(record));
    }
  }
  return entries;
}

}  // namespace chord
