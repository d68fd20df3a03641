#include "search/journal.hpp"

#include <fstream>
#include <utility>

#include "search/messages.hpp"
#include "tables/files.hpp"

namespace chord {

using nlohmann::json;

std::string fingerprint(const Conditions& conditions, const std::vector<Scenario>& scenarios) {
  const json all{conditions.kernel, conditions.card, conditions.method, scenarios};
  return fmt::format("{:016x}", std::hash<std::string>{}(all.dump()));
}

Journal::Journal(Backend& backend, std::filesystem::path folder, Conditions conditions, Deadline deadline)
    : backend_(backend),
      folder_(std::move(folder)),
      conditions_(std::move(conditions)),
      deadline_(std::move(deadline)) {}

std::filesystem::path Journal::path_of(const Scenario& scenario) const {
  return folder_ / (fingerprint(conditions_, {scenario}) + ".jsonl");
}

void Journal::load(const Scenario& scenario) {
  scenario_ = scenario;
  path_ = path_of(scenario);
  loaded_ = false;
  unused_.clear();
  std::ifstream file(path_);
  for (std::string line; std::getline(file, line);) {
    json note = json::parse(line, nullptr, false);  // a kill may have cut it
    if (note.contains("request")) unused_.emplace(note["request"].dump(), note);
  }
}

json Journal::answer(const json& request, const std::function<json()>& measure) {
  json note{{"request", request}};
  if (const auto [first, end] = unused_.equal_range(request.dump()); first != end) {
    note = std::move(unused_.extract(first).mapped());
  } else {
    if (deadline_()) throw OutOfTime();
    if (!std::exchange(loaded_, true)) backend_.load(scenario_);
    try {
      note["result"] = measure();
    } catch (const BackendLost& lost) {
      note["lost"] = lost.what();
    }
    // The line break comes first, and so ends a line that was cut.
    append_to(path_, '\n' + note.dump());
    ++measured_;
  }
  if (note.contains("lost")) throw BackendLost(note["lost"].get<std::string>());
  return note["result"];
}

Trial Journal::try_candidate(const Schedule& schedule) {
  return answer({{"try", name_of(schedule)}}, [&] { return backend_.try_candidate(schedule); });
}

std::vector<Times> Journal::race(const std::vector<Schedule>& schedules, double seconds) {
  json request{{"seconds", seconds}};
  for (const Schedule& schedule : schedules) request["race"].push_back(name_of(schedule));
  return answer(request, [&] { return backend_.race(schedules, seconds); });
}

Times Journal::floors(double seconds) {
  return answer({{"floors", seconds}}, [&] { return backend_.floors(seconds); });
}

void Journal::forget(const Scenario& scenario) const { std::filesystem::remove(path_of(scenario)); }

}  // namespace chord
