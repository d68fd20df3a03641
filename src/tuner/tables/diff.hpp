// What changed between two tables.
#pragma once

#include <string>

#include "resolver/table.hpp"

namespace chord {

/// A line for each range of rows whose schedule differs, and a summary. A change of time is given only where
/// both schedules were measured at the same size.
std::string diff_tables(const Table& before, const Table& after);

}  // namespace chord
