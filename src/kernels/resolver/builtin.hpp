// The entries that the library was compiled with.
#pragma once

#include <vector>

#include "resolver/block_resolver.hpp"

namespace chord {

std::vector<Entry> builtin_entries(int arch);
std::vector<BlockEntry> builtin_blocks(int arch);

}  // namespace chord
