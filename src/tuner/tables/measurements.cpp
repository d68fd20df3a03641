#include "tables/measurements.hpp"

#include <algorithm>
#include <map>

#include "api/error.hpp"
#include "kernel_hash.hpp"

namespace chord {
namespace {

constexpr int kMeasurementsFormat = 1;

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

Json record_of(const Point& point, Aliases& aliases) {
  const SweepResult& result = point.result;
  Json record{{"rows", point.rows}};
  record.update(point.provenance);
  if (result.floor_us > 0) record["floor_us"] = result.floor_us;
  if (result.incumbent)
    record.update({{"incumbent", aliases.key_of(*result.incumbent)}, {"noise", result.noise}});
  for (const Finalist& finalist : result.finalists)
    record["finalists"][aliases.key_of(finalist.schedule)] = finalist.us;
  for (const TrialResult& trial : result.heat) record["heat"][aliases.key_of(trial.schedule)] = trial.us;
  for (const TrialResult& trial : result.trials)
    record["trials"][aliases.key_of(trial.schedule)] =
        trial.rejection.empty() ? Json(trial.us) : Json(trial.rejection);
  return record;
}

double time_of(const Json& value) {
  if (!value.is_number() || value <= 0) refuse("{} is not a time", value.dump());
  return value;
}

Point parse_point(const Json& record, const Json& aliases) {
  const auto schedule_of = [&](const std::string& key) { return parse_schedule(aliases.value(key, key)); };
  Point point{integer_field(record, "rows", 1, CHORD_MAX_ROWS), record, {}};
  for (const char* key : {"rows", "floor_us", "incumbent", "noise", "finalists", "heat", "trials"})
    point.provenance.erase(key);
  if (record.contains("floor_us")) point.result.floor_us = time_of(record["floor_us"]);
  if (record.contains("incumbent")) {
    point.result.incumbent = schedule_of(text_field(record, "incumbent"));
    point.result.noise = field(record, "noise");
  }
  for (const auto& [name, value] : field(record, "trials").items()) {
    point.result.trials.push_back(value.is_string() ? TrialResult{schedule_of(name), value, 0}
                                                    : TrialResult{schedule_of(name), "", time_of(value)});
  }
  const Json heat = record.value("heat", Json::object());
  for (const auto& [name, value] : heat.items())
    point.result.heat.push_back({schedule_of(name), "", time_of(value)});
  for (const auto& [name, values] : field(record, "finalists").items()) {
    Finalist& finalist = point.result.finalists.emplace_back(Finalist{schedule_of(name), {}});
    std::transform(values.begin(), values.end(), std::back_inserter(finalist.us), time_of);
    if (finalist.us.empty() || finalist.us.size() != point.result.finalists.front().us.size()) {
      refuse("at {} rows, {} lacks a time for each draw", point.rows, name);
    }
  }
  if (point.result.finalists.empty()) refuse("there is no finalist at {} rows", point.rows);
  return point;
}

}  // namespace

const char* kernel_hash() { return CHORD_KERNEL_HASH; }

void Measurements::update(const std::vector<Point>& newer) {
  std::erase_if(points,
                [&](const Point& point) { return std::ranges::count(newer, point.rows, &Point::rows) != 0; });
  std::ranges::copy(newer, std::back_inserter(points));
  std::ranges::sort(points, {}, &Point::rows);
}

std::string format_listing(const Json& head, const char* key, const std::vector<Json>& items) {
  std::string text = "{\n";
  for (const auto& [name, value] : head.items()) text += fmt::format("  \"{}\": {},\n", name, value.dump());
  text += fmt::format("  \"{}\": [", key);
  for (const Json& item : items)
    text += fmt::format("{}\n    {}", &item == items.data() ? "" : ",", item.dump());
  return text + "\n  ]\n}\n";
}

std::string format_measurements(const Measurements& m) {
  Json head{{"format", kMeasurementsFormat}, {"arch", arch_name(m.arch)}, {"card", m.card}};
  set_problem_fields(head, m.problem);
  Aliases aliases;
  std::vector<Json> records;
  records.reserve(m.points.size());
  for (const Point& point : m.points) records.push_back(record_of(point, aliases));
  head["schedules"] = aliases.names;
  return format_listing(head, "points", records);
}

Measurements parse_measurements(const Json& document) {
  check_format(document, kMeasurementsFormat);
  Measurements m{
      parse_arch(text_field(document, "arch")), text_field(document, "card"), problem_fields(document), {}};
  check_card(m.card);
  const Json aliases = document.value("schedules", Json::object());
  for (const Json& record : array_field(document, "points")) {
    Point point = parse_point(record, aliases);
    if (std::ranges::count(m.points, point.rows, &Point::rows) != 0)
      refuse("two points have {} rows", point.rows);
    m.update({std::move(point)});
  }
  return m;
}

Measurements read_measurements(const std::filesystem::path& path) {
  const std::string text = read_file(path);
  try {
    return parse_measurements(parse_json(text));
  } catch (const std::exception& error) {
    refuse("{}: {}", path.string(), error.what());
  }
}

}  // namespace chord
