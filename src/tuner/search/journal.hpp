// A backend that writes down each result as it arrives, and answers from its notes where it can. The search
// is a pure function of those results, so running it again resumes it.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>

#include "search/backend.hpp"

namespace chord {

/// Everything beside the scenario that a result depends on.
struct Conditions {
  std::string kernel;
  Card card;
  std::string method;
};

/// Names a file. Another scenario, or other conditions, give another name.
std::string fingerprint(const Conditions& conditions, const std::vector<Scenario>& scenarios);

/// Says whether it has passed.
using Deadline = std::function<bool()>;

/// A result is missing, and the deadline has passed.
class OutOfTime : public std::exception {};

class Journal : public Backend {
 public:
  /// Each scenario has a file in `folder`, with a JSON line for each result.
  Journal(Backend& backend, std::filesystem::path folder, Conditions conditions, Deadline deadline);

  Card card() override { return conditions_.card; }
  Clocks clocks() override { return backend_.clocks(); }
  void load(const Scenario& scenario) override;
  Trial try_candidate(const Schedule& schedule) override;
  std::vector<Times> race(const std::vector<Schedule>& schedules, double seconds) override;
  Times floors(double seconds) override;

  /// How many results came from the backend, not from the files.
  [[nodiscard]] size_t measured() const { return measured_; }

  /// Deletes a scenario's file, once its results are stored.
  void forget(const Scenario& scenario) const;

 private:
  [[nodiscard]] std::filesystem::path path_of(const Scenario& scenario) const;
  nlohmann::json answer(const nlohmann::json& request, const std::function<nlohmann::json()>& measure);

  Backend& backend_;
  std::filesystem::path folder_;
  Conditions conditions_;
  Deadline deadline_;
  Scenario scenario_;
  std::filesystem::path path_;
  bool loaded_ = false;
  std::multimap<std::string, nlohmann::json> unused_;  // by request, oldest first
  size_t measured_ = 0;
};

}  // namespace chord
