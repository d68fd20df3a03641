// Tuning from coarse to fine, so that a budget which ends early still leaves a table for every size.
#pragma once

#include "search/tune.hpp"

namespace chord {

/// The profile's sizes, dealt into lists. Those of the first lie about four times apart, as far as two
/// entries reach, and each later list halves the gaps.
std::vector<std::vector<int>> passes_of(const Profile& profile);

/// Tunes each pass that the folder does not have yet. Gives the sizes of those that are done, ascending.
std::vector<int> tune_in_passes(Backend& backend, const Profile& profile, const std::filesystem::path& tables,
                                std::ostream& out, const TuneOptions& options);

}  // namespace chord
