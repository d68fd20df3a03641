#include "tables/update.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "resolver/builtin.hpp"
#include "resolver/heuristic.hpp"
#include "resolver/overlay.hpp"
#include "tables/select.hpp"

namespace chord {
namespace {

bool holds(const Measurements& m, Point point) {
  return std::ranges::any_of(m.points, [&](const Point& kept) {
    if (kept.rows != point.rows || !kept.coverage || !point.coverage) return false;
    point.coverage->range = kept.coverage->range;
    return format_measurements({m.arch, m.card, m.problem, {kept}}) ==
           format_measurements({m.arch, m.card, m.problem, {point}});
  });
}

int sms_of(const Point& point) {
  return point.provenance.contains("sms") ? size_field(point.provenance, "sms") : kUsualSms;
}

/// An earlier point of the newest one's size stays as long as it serves any rows.
void drop_superseded(Measurements& m) {
  const std::vector<TableEntry> entries = select_entries(m);
  for (auto i = std::ssize(m.points) - 2; i >= 0; --i) {
    if (m.points[i].rows != m.points.back().rows) continue;
    Measurements without = m;
    without.points.erase(without.points.begin() + i);
    if (are_same(select_entries(without), entries)) m = std::move(without);
  }
}

}  // namespace

std::string Unplaced::notice() const {
  return fmt::format("notice: {} at {} rows has not beaten what runs there now, so it gets no entry\n",
                     name_of(problem), rows);
}

Resolver resolver_over(const Table& table, const std::string& card, int sms) {
  const Target target{table.arch, card, sms};
  return {target, laid_over(table, builtin_entries(table.arch), target)};
}

void check_replaceable(const Table& table, const std::string& card, const Problem& problem) {
  Json key{{"card", card}};
  set_problem_fields(key, problem);
  for (const SkippedEntry& skipped : table.skipped) {
    const auto matches = [&](const auto& part) {
      return skipped.record.value(part.key(), part.value()) == part.value();
    };
    const auto parts = key.items();
    if (std::all_of(parts.begin(), parts.end(), matches))
      refuse("{}, so this chord cannot replace {} {}: upgrade chord", skipped.notice, card, name_of(problem));
  }
}

void replace_in(Table& table, const std::string& card, const Problem& problem,
                std::vector<TableEntry> entries) {
  check_replaceable(table, card, problem);
  std::erase_if(table.entries,
                [&](const TableEntry& e) { return e.entry.card == card && e.entry.problem == problem; });
  std::ranges::move(entries, std::back_inserter(table.entries));
  put_in_order(table);
}

std::vector<Unplaced> add_points(const Measurements& newer, Measurements& recorded, Table& table) {
  const std::string& card = recorded.card;
  const Problem& problem = recorded.problem;
  const auto update_table = [&] { replace_in(table, card, problem, select_entries(recorded)); };
  const bool is_first = recorded.points.empty() && recorded.inherited.empty();
  if (is_first) recorded.inherited = newer.inherited;
  if (!recorded.points.empty() || !recorded.inherited.empty()) update_table();

  std::vector<Unplaced> unplaced;
  std::vector<Point> unprobed;
  std::ranges::copy_if(newer.points, std::back_inserter(unprobed),
                       [](const Point& p) { return !p.coverage; });
  // A folder's points were raced against earlier ones that it may since have dropped. One at a time, they
  // would lose their ranges for want of that proof.
  if (is_first && (newer.is_whole || !unprobed.empty())) {
    recorded.points = newer.points;
    put_in_order(recorded.points);
    update_table();
    return {};
  }
  if (!unprobed.empty()) {
    std::erase_if(recorded.points, [&](const Point& p) {
      return !p.coverage && std::ranges::count(unprobed, p.rows, &Point::rows) != 0;
    });
    std::ranges::move(unprobed, std::back_inserter(recorded.points));
    put_in_order(recorded.points);
    update_table();
  }
  for (Point point : newer.points) {
    if (!point.coverage || holds(recorded, point)) continue;
    RowRange& range = point.coverage->range;
    const RowRange territory = territory_of(point.rows, sizes_of(entries_of(table, card, problem)));
    range = {std::max(range.low, territory.low), std::min(range.high, territory.high)};
    range = proven_range(*point.coverage, point.result, resolver_over(table, card, sms_of(point)), problem,
                         point.rows);
    if (range.empty()) unplaced.push_back({problem, point.rows});
    recorded.points.push_back(std::move(point));
    drop_superseded(recorded);
    if (const std::vector<TableEntry> entries = select_entries(recorded); !entries.empty())
      replace_in(table, card, problem, entries);
  }
  return unplaced;
}

}  // namespace chord
