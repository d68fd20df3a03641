// The one reader of tables/sm*.json, shared by the library and the tuner. docs/tables.md gives the format.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "resolver/block_resolver.hpp"
#include "resolver/json_fields.hpp"

namespace chord {

constexpr int kTableFormat = 2;

struct TableEntry {
  Entry entry;
  Json record;  // as stored, with the evidence that the resolver does not need
};

struct TableBlock {
  BlockEntry entry;
  Json record;
};

/// An entry that this build cannot run, such as one of a later release. It is kept as it is.
struct SkippedEntry {
  Json record;
  std::string notice;
};

struct Table {
  int arch = 0;
  std::vector<TableEntry> entries;  // sorted by card, problem and rows
  std::vector<SkippedEntry> skipped{};
  std::vector<TableBlock> blocks{};  // sorted by card and shape
  std::vector<SkippedEntry> skipped_blocks{};

  [[nodiscard]] std::vector<Entry> plain_entries() const;
  [[nodiscard]] std::vector<std::string> notices() const;
};

std::filesystem::path table_path(const std::filesystem::path& folder, int arch);

/// A record of format 1 gains the fields of format 2.
TableEntry parse_entry(const Json& record);

TableBlock parse_block(const Json& record);

/// The fields that name a block's entry.
Json block_key(const std::string& card, const BlockShape& shape);

/// Sorts the entries, and refuses any that overlap.
void put_in_order(Table& table);

/// The whole table or an error that names the file. With `arch`, a table of another is an error.
Table read_table_file(const std::filesystem::path& path, std::optional<int> arch = std::nullopt);

/// Likewise, but a missing file is an empty table.
Table read_table(const std::filesystem::path& folder, int arch);

}  // namespace chord
