#include "tables/select.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <span>

namespace chord {
namespace {

// From this many rows per expert on, tiles are full and the best schedule no longer changes.
constexpr int64_t kSaturatedRowsPerExpert = 512;

/// For a point that was not probed.
RowRange assumed_range(int64_t rows, const std::vector<int64_t>& sizes, int experts) {
  RowRange range = territory_of(rows, sizes);
  if (rows < kSaturatedRowsPerExpert * experts) return range;
  range.high = CHORD_MAX_ROWS;
  for (const int64_t size : sizes) {
    if (size > rows) range.high = std::min(range.high, border_between(rows, size));
  }
  return range;
}

Json key_of(const Problem& problem, const std::string& card, RowRange range) {
  Json record{{"card", card}};
  set_problem_fields(record, problem);
  record["rows_min"] = range.low;
  record["rows_max"] = range.high;
  return record;
}

double in_tenths(const Times& us) { return std::round(geometric_mean(us) * 10) / 10; }

Json record_of(const Finalist& f) { return {{"schedule", name_of(f.schedule)}, {"us", in_tenths(f.us)}}; }

TableEntry entry_of(const Measurements& m, const Point& point, RowRange range) {
  const SweepResult& result = point.result;
  std::vector<Finalist> order = standings(result);
  if (point.coverage)
    std::stable_partition(order.begin(), order.end(),
                          [&](const Finalist& f) { return f.schedule == point.coverage->schedule; });
  Json record = key_of(m.problem, m.card, range);
  record["schedule"] = name_of(order.at(0).schedule);
  record["source"] = "measured";
  if (point.coverage) record["probed"] = true;
  record["rows"] = point.rows;
  record["us"] = in_tenths(order[0].us);
  if (result.floor_us > 0) record["floor_us"] = result.floor_us;
  if (order.size() > 1) record["runner_up"] = record_of(order[1]);
  for (const Finalist& loser : std::span(order).subspan(1)) {
    if (loser.schedule == result.incumbent) record["replaced"] = record_of(loser);
  }
  for (const auto& [key, value] : point.provenance.items()) {
    if (!record.contains(key)) record[key] = value;
  }
  return parse_entry(record);
}

/// Entries under it keep the rows that it leaves them.
void lay_over(std::vector<TableEntry>& entries, TableEntry top) {
  std::vector<TableEntry> result;
  const auto keep = [&](TableEntry part, int64_t low, int64_t high) {
    if (low > high) return;
    part.record["rows_min"] = part.entry.rows_min = low;
    part.record["rows_max"] = part.entry.rows_max = high;
    result.push_back(std::move(part));
  };
  for (const TableEntry& under : entries) {
    keep(under, under.entry.rows_min, std::min(under.entry.rows_max, top.entry.rows_min - 1));
    keep(under, std::max(under.entry.rows_min, top.entry.rows_max + 1), under.entry.rows_max);
  }
  result.push_back(std::move(top));
  entries = std::move(result);
}

}  // namespace

std::vector<TableEntry> select_entries(const Measurements& m) {
  std::vector<int64_t> unprobed = sizes_of(m.inherited);
  for (const Point& point : m.points) {
    if (!point.coverage) unprobed.push_back(point.rows);
  }
  std::vector<TableEntry> entries = m.inherited;
  for (const Point& point : m.points) {
    const RowRange range =
        point.coverage ? point.coverage->range : assumed_range(point.rows, unprobed, m.problem.experts);
    if (!range.empty()) lay_over(entries, entry_of(m, point, range));
  }
  std::ranges::sort(entries, {}, [](const TableEntry& e) { return e.entry.rows_min; });
  return entries;
}

std::vector<TableEntry> entries_of(const Table& table, const std::string& card, const Problem& problem) {
  std::vector<TableEntry> entries;
  std::ranges::copy_if(table.entries, std::back_inserter(entries), [&](const TableEntry& e) {
    return e.entry.card == card && e.entry.problem == problem;
  });
  return entries;
}

std::vector<int64_t> sizes_of(const std::vector<TableEntry>& entries) {
  std::vector<int64_t> sizes;
  for (const TableEntry& e : entries) {
    if (e.record.contains("rows")) sizes.push_back(integer_field(e.record, "rows", 0, CHORD_MAX_ROWS));
  }
  return sizes;
}

bool are_same(const std::vector<TableEntry>& some, const std::vector<TableEntry>& others) {
  const auto content = [](const TableEntry& e) { return nlohmann::json(e.record); };
  return std::ranges::equal(some, others, {}, content, content);
}

std::vector<TableEntry> estimate_entries(const Measurements& basis, const std::string& card, int arch) {
  std::map<int64_t, const Point*> newest;
  std::vector<int64_t> sizes;
  for (const Point& point : basis.points) newest[sizes.emplace_back(point.rows)] = &point;
  std::vector<TableEntry> entries;
  for (const auto& [rows, point] : newest) {
    std::vector<TrialResult> trials = point->result.trials;
    std::erase_if(trials, [](const TrialResult& trial) { return trial.schedule.math != CHORD_MATH_MMA; });
    for (const Schedule& schedule : fastest(trials, 1)) {
      Json record = key_of(basis.problem, card, assumed_range(rows, sizes, basis.problem.experts));
      record["schedule"] = name_of(nearest_runnable(schedule, basis.problem, arch));
      record["source"] = "estimated";
      record["basis"] = basis.card;
      entries.push_back(parse_entry(record));
    }
  }
  return entries;
}

}  // namespace chord
