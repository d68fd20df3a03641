// A whole profile: its scenarios, how long they take, and the run that measures them.
#pragma once

#include <filesystem>
#include <ostream>

#include "search/backend.hpp"
#include "workload/profile.hpp"

namespace chord {

/// One list for each problem of the profile, by ascending size. Sizes with the same key are tuned once.
std::vector<std::vector<Scenario>> tuning_scenarios(const Profile& profile);

/// A rough guess for an H200, which the progress report corrects as it goes.
double expected_seconds(const Scenario& scenario, int arch);

/// Measures the profile and stores the result in `tables` after each problem. Returns the card that ran.
std::string tune(Backend& backend, const Profile& profile, const std::filesystem::path& tables,
                 std::ostream& progress);

}  // namespace chord
