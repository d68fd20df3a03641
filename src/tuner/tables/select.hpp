// From measurements to table entries. These are pure functions, which is what makes a replay exact.
#pragma once

#include "resolver/table.hpp"
#include "tables/measurements.hpp"

namespace chord {

/// One entry for each point: the winner of its last race, for the sizes around it.
std::vector<TableEntry> select_entries(const Measurements& measurements);

/// Entries for a card that was not measured: each point's fastest mma.sync candidate, and no time.
std::vector<TableEntry> estimate_entries(const Measurements& basis, const std::string& card);

}  // namespace chord
