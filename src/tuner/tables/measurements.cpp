#include "tables/measurements.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.hpp"

namespace chord {
namespace {

constexpr int kMeasurementsFormat = 2;

/// A file spells each schedule once, and its points use short keys.
class Aliases {
 public:
  std::string key_of(const Schedule& schedule) {
    const auto [found, added] = keys_.try_emplace(name_of(schedule), std::to_string(keys_.size()));
    if (added) names[found->second] = found->first;
    return found->second;
  }

  Json names = Json::object();

 private:
  std::map<std::string, std::string> keys_;
};

Json record_of(const Coverage& coverage, Aliases& aliases) {
  Json record{{"schedule", aliases.key_of(coverage.schedule)},
              {"rows_min", coverage.range.low},
              {"rows_max", coverage.range.high},
              {"duels", Json::array()}};
  for (const Duel& duel : coverage.duels) {
    Json probes = Json::array();
    for (const Probe& probe : duel.probes) probes.push_back({probe.rows, probe.mean, probe.worst});
    record["duels"].push_back({{"rival", aliases.key_of(duel.rival)}, {"probes", probes}});
  }
  return record;
}

Json record_of(const Point& point, Aliases& aliases) {
  const SweepResult& result = point.result;
  Json record{{"rows", point.rows}};
  record.update(point.provenance);
  if (result.floor_us > 0) record["floor_us"] = result.floor_us;
  if (result.incumbent)
    record.update({{"incumbent", aliases.key_of(*result.incumbent)}, {"noise", result.noise}});
  if (point.coverage) record["coverage"] = record_of(*point.coverage, aliases);
  for (const Finalist& finalist : result.finalists)
    record["finalists"][aliases.key_of(finalist.schedule)] = finalist.us;
  for (const TrialResult& trial : result.heat) record["heat"][aliases.key_of(trial.schedule)] = trial.us;
  for (const TrialResult& trial : result.trials)
    record["trials"][aliases.key_of(trial.schedule)] =
        trial.rejection.empty() ? Json(trial.us) : Json(trial.rejection);
  return record;
}

double parse_time(const Json& value) {
  if (!value.is_number() || value <= 0) refuse("{} is not a time", value.dump());
  return value;
}

Schedule schedule_named(const std::string& key, const Json& aliases) {
  return parse_schedule(aliases.value(key, key));
}

Coverage parse_coverage(const Json& record, const Json& aliases) {
  Coverage coverage{schedule_named(text_field(record, "schedule"), aliases),
                    {integer_field(record, "rows_min", 0, CHORD_MAX_ROWS),
                     integer_field(record, "rows_max", -1, CHORD_MAX_ROWS)},
                    {}};
  for (const Json& item : array_field(record, "duels")) {
    Duel& duel = coverage.duels.emplace_back(Duel{schedule_named(text_field(item, "rival"), aliases), {}});
    for (const Json& probe : array_field(item, "probes"))
      duel.probes.push_back({probe.at(0), parse_time(probe.at(1)), parse_time(probe.at(2))});
    std::ranges::sort(duel.probes, {}, &Probe::rows);
  }
  return coverage;
}

Point parse_point(const Json& record, const Json& aliases) {
  const auto schedule_of = [&](const std::string& key) { return schedule_named(key, aliases); };
  Point point{integer_field(record, "rows", 1, CHORD_MAX_ROWS), record, {}};
  for (const char* key :
       {"rows", "floor_us", "incumbent", "noise", "coverage", "finalists", "heat", "trials"})
    point.provenance.erase(key);
  if (record.contains("floor_us")) point.result.floor_us = parse_time(record["floor_us"]);
  if (record.contains("incumbent")) {
    point.result.incumbent = schedule_of(text_field(record, "incumbent"));
    point.result.noise = field(record, "noise");
  }
  for (const auto& [name, value] : field(record, "trials").items()) {
    point.result.trials.push_back(value.is_string() ? TrialResult{schedule_of(name), value, 0}
                                                    : TrialResult{schedule_of(name), "", parse_time(value)});
  }
  const Json heat = record.value("heat", Json::object());
  for (const auto& [name, value] : heat.items())
    point.result.heat.push_back({schedule_of(name), "", parse_time(value)});
  for (const auto& [name, values] : field(record, "finalists").items()) {
    Finalist& finalist = point.result.finalists.emplace_back(Finalist{schedule_of(name), {}});
    std::transform(values.begin(), values.end(), std::back_inserter(finalist.us), parse_time);
    if (finalist.us.empty() || finalist.us.size() != point.result.finalists.front().us.size()) {
      refuse("at {} rows, {} lacks a time for each draw", point.rows, name);
    }
  }
  if (point.result.finalists.empty()) refuse("there is no finalist at {} rows", point.rows);
  if (record.contains("coverage")) {
    const Coverage& coverage = point.coverage.emplace(parse_coverage(record["coverage"], aliases));
    if (std::ranges::count(point.result.finalists, coverage.schedule, &Finalist::schedule) == 0)
      refuse("at {} rows, {} is not a finalist", point.rows, name_of(coverage.schedule));
  }
  return point;
}

}  // namespace

void put_in_order(std::vector<Point>& points) {
  std::ranges::stable_sort(points, {},
                           [](const Point& point) { return point.coverage ? INT64_MAX : point.rows; });
}

std::string format_listing(const Json& head, const std::vector<Listing>& lists) {
  std::string text = "{\n";
  for (const auto& [name, value] : head.items()) text += fmt::format("  \"{}\": {},\n", name, value.dump());
  for (const Listing& list : lists) {
    text += fmt::format("  \"{}\": [", list.key);
    for (const Json& item : list.items)
      text += fmt::format("{}\n    {}", &item == list.items.data() ? "" : ",", item.dump());
    text += &list == &lists.back() ? "\n  ]\n" : "\n  ],\n";
  }
  return text + "}\n";
}

std::string format_listing(const Json& head, const char* key, const std::vector<Json>& items) {
  return format_listing(head, {{key, items}});
}

std::string format_measurements(const Measurements& m) {
  Json head{{"format", kMeasurementsFormat}, {"arch", arch_name(m.arch)}, {"card", m.card}};
  set_problem_fields(head, m.problem);
  Aliases aliases;
  std::vector<Json> records;
  records.reserve(m.points.size());
  for (const Point& point : m.points) records.push_back(record_of(point, aliases));
  head["schedules"] = aliases.names;
  for (const TableEntry& entry : m.inherited) head["inherited"].push_back(entry.record);
  return format_listing(head, "points", records);
}

Measurements parse_measurements(const Json& document) {
  check_format(document, kMeasurementsFormat);
  Measurements m{
      parse_arch(text_field(document, "arch")), text_field(document, "card"), problem_fields(document), {}};
  check_card(m.card);
  const Json aliases = document.value("schedules", Json::object());
  std::set<int64_t> sizes;
  for (const Json& record : array_field(document, "points")) {
    const Point& point = m.points.emplace_back(parse_point(record, aliases));
    if (!point.coverage && !sizes.insert(point.rows).second) refuse("two points have {} rows", point.rows);
  }
  put_in_order(m.points);
  for (const Json& record : document.value("inherited", Json::array())) {
    const Entry& entry = m.inherited.emplace_back(parse_entry(record)).entry;
    if (entry.card != m.card || entry.problem != m.problem)
      refuse("it inherits {}, of another key", name_of(entry));
  }
  return m;
}

std::optional<Measurements> read_measurements(const std::filesystem::path& path) {
  const std::string text = read_file(path);
  try {
    const Json document = parse_json(text);
    check_format(document, kMeasurementsFormat);
    try {
      problem_fields(document);
    } catch (const Unknown&) {
      return std::nullopt;
    }
    return parse_measurements(document);
  } catch (const std::exception& error) {
    refuse("{}: {}", path.string(), error.what());
  }
}

}  // namespace chord
