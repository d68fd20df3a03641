#include "tables/measurements.hpp"

#include <algorithm>

#include "api/error.hpp"
#include "kernel_hash.hpp"

namespace chord {
namespace {

constexpr int kMeasurementsFormat = 1;

Json record_of(const Point& point) {
  Json record{{"rows", point.rows}};
  record.update(point.provenance);
  for (const Finalist& finalist : point.result.finalists)
    record["finalists"][name_of(finalist.schedule)] = finalist.us;
  for (const TrialResult& trial : point.result.heat) record["heat"][name_of(trial.schedule)] = trial.us;
  for (const TrialResult& trial : point.result.trials) {
    record["trials"][name_of(trial.schedule)] =
        trial.rejection.empty() ? Json(trial.us) : Json(trial.rejection);
  }
  return record;
}

double time_of(const Json& value) {
  if (!value.is_number() || value <= 0) refuse("{} is not a time", value.dump());
  return value;
}

Point parse_point(const Json& record) {
  Point point{integer_field(record, "rows", 1, CHORD_MAX_ROWS), record, {}};
  for (const char* key : {"rows", "finalists", "heat", "trials"}) point.provenance.erase(key);
  for (const auto& [name, value] : field(record, "trials").items()) {
    point.result.trials.push_back(value.is_string() ? TrialResult{parse_schedule(name), value, 0}
                                                    : TrialResult{parse_schedule(name), "", time_of(value)});
  }
  const Json heat = record.value("heat", Json::object());
  for (const auto& [name, value] : heat.items())
    point.result.heat.push_back({parse_schedule(name), "", time_of(value)});
  for (const auto& [name, values] : field(record, "finalists").items()) {
    Finalist& finalist = point.result.finalists.emplace_back(Finalist{parse_schedule(name), {}});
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
  std::vector<Json> records(m.points.size());
  std::ranges::transform(m.points, records.begin(), record_of);
  return format_listing(head, "points", records);
}

Measurements read_measurements(const std::filesystem::path& path) {
  const std::string text = read_file(path);
  try {
    const Json document = parse_json(text);
    check_format(document, kMeasurementsFormat);
    Measurements m{
        parse_arch(text_field(document, "arch")), text_field(document, "card"), problem_fields(document), {}};
    check_card(m.card);
    for (const Json& record : array_field(document, "points")) {
      Point point = parse_point(record);
      if (std::ranges::count(m.points, point.rows, &Point::rows) != 0)
        refuse("two points have {} rows", point.rows);
      m.update({std::move(point)});
    }
    return m;
  } catch (const std::exception& error) {
    refuse("{}: {}", path.string(), error.what());
  }
}

}  // namespace chord
