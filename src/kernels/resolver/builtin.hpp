// The entries that the library was compiled with.
#pragma once

#include <vector>

#include "resolver/entry.hpp"

namespace chord {

std::vector<Entry> builtin_entries(int arch);

}  // namespace chord
