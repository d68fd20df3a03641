// Lays a stored table over other entries. What the table says only implicitly becomes plain entries here.
#pragma once

#include "resolver/resolver.hpp"
#include "resolver/table.hpp"

namespace chord {

/// The table's entries, marked `from_environment`, and then those `below`.
///
/// - A range that was assumed from a race at one size leaves out what the card has below for other sizes.
/// - An entry for the finest groups is repeated over what lies below for coarser ones, unless the table has
/// its own.
std::vector<Entry> laid_over(const Table& table, std::vector<Entry> below, const Target& target);

}  // namespace chord
