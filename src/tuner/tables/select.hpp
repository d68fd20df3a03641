// From measurements to table entries. These are pure functions, which is what makes a replay exact.
#pragma once

#include "resolver/table.hpp"
#include "tables/measurements.hpp"

namespace chord {

/// Each point's entry lies over those of the points before it, and all lie over the inherited ones.
std::vector<TableEntry> select_entries(const Measurements& measurements);

std::vector<TableEntry> entries_of(const Table& table, const std::string& card, const Problem& problem);

/// The sizes at which they were measured.
std::vector<int64_t> sizes_of(const std::vector<TableEntry>& entries);

/// In any order of their fields.
bool are_same(const std::vector<TableEntry>& some, const std::vector<TableEntry>& others);

/// Entries for a card that was not measured: each point's fastest mma.sync candidate, fitted to `arch`, and
/// no time.
std::vector<TableEntry> estimate_entries(const Measurements& basis, const std::string& card, int arch);

}  // namespace chord
