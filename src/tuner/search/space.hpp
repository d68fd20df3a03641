// The candidate schedules of a problem.
#pragma once

#include <vector>

#include "resolver/entry.hpp"

namespace chord {

/// Every kernel with each block_m, stream-K setting and item size, at one stage depth. It leaves out tiles
/// that are hopelessly short or needlessly tall for `rows`, but keeps the tallest of each family.
std::vector<Schedule> first_candidates(const Problem& problem, int64_t rows, int arch);

/// The same schedule at the other stage depths worth a try.
std::vector<Schedule> other_depths(const Schedule& schedule, const Problem& problem);

/// The whole space, with nothing left out for the size.
std::vector<Schedule> all_candidates(const Problem& problem, int arch);

}  // namespace chord
