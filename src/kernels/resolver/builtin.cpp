#include "resolver/builtin.hpp"

#include "builtin_tables.hpp"

namespace chord {

std::vector<Entry> builtin_entries(int arch) {
  std::vector<Entry> entries;
  for (const auto& [table_arch, table, blocks] : generated::kTables) {
    if (table_arch != arch) continue;
    for (const BuiltinEntry& e : table)
      entries.push_back({e.card, e.problem, e.rows_min, e.rows_max, e.schedule, e.measured});
  }
  return entries;
}

std::vector<BlockEntry> builtin_blocks(int arch) {
  std::vector<BlockEntry> entries;
  for (const auto& [table_arch, table, blocks] : generated::kTables) {
    if (table_arch != arch) continue;
    for (const BuiltinBlock& e : blocks) entries.push_back({e.card, e.shape, e.most_tokens});
  }
  return entries;
}

}  // namespace chord
