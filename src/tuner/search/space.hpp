// The candidate schedules of a problem.
#pragma once

#include <vector>

#include "resolver/entry.hpp"

namespace chord {

/// Every kernel with each block_m, stream-K setting and item size, at one stage depth. It leaves out tiles
/// that are hopelessly short or needlessly tall for `rows`, but keeps the tallest of each family.
std::vector<Schedule> first_candidates(const Problem& problem, int64_t rows, int arch);

/// The same schedule with the other L2 policy, and at the other stage depths worth a try.
std::vector<Schedule> variations(const Schedule& schedule, const Problem& problem, int arch);

/// The first candidates with none left out for the size, and with the block_m values between theirs.
std::vector<Schedule> unpruned_candidates(const Problem& problem, int64_t rows, int arch);

}  // namespace chord
