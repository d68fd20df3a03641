// A block's entry in a table: how it follows from the times that it holds, and how it reads.
#pragma once

#include "tables/explain.hpp"

namespace chord {

/// By the times that an entry holds: the last size up to which one launch wins every size clearly.
int winning_tokens(const Json& record);

/// Or null.
const TableBlock* find_block(const Table& table, const std::string& card, const BlockShape& shape);

/// How a block of so many tokens runs, and the evidence. Earlier tables are laid over later ones.
std::string explain_block(const std::vector<NamedTable>& tables, const Target& target,
                          const BlockShape& shape, int tokens);

/// A line for each block whose limit has changed.
std::string diff_blocks(const Table& before, const Table& after);

}  // namespace chord
