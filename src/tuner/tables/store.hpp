// A tables folder: the measurements, the tables that follow from them, and the headers that follow from
// those.
#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <vector>

#include "resolver/table.hpp"
#include "tables/files.hpp"
#include "tables/update.hpp"

namespace chord {

std::string format_table(const Table& table);

/// Whether it has the name of a block's measurements.
bool names_a_block(const std::filesystem::path& path);

class Store {
 public:
  explicit Store(std::filesystem::path folder) : folder_(std::move(folder)) {}

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
  [[nodiscard]] Table table(int arch) const { return read_table(folder_, arch); }

  /// Every measurements file, in the order of their paths. Two of one card and problem are refused.
  [[nodiscard]] std::vector<Measurements> measurements() const;

  /// Every block's file, as a table of that block alone.
  [[nodiscard]] std::vector<Table> measured_blocks() const;

  /// Fails now, not after minutes of measuring, if these problems could not be stored.
  void check_writable(int arch, const std::string& card, const std::vector<Problem>& problems) const;

  /// Adds to what is recorded, and brings the tables and their headers up to date. Each problem comes once.
  // NOLINTNEXTLINE(modernize-use-nodiscard)
  std::vector<Unplaced> add(const std::vector<Measurements>& newer) const;

  /// Replaces all entries of the cards and problems that `entries` has; no estimate replaces a measurement.
  /// It refuses to drop a measured size. Unless `from_here`, it refuses to change a measured entry at all.
  void replace_entries(int arch, const std::vector<TableEntry>& entries, bool from_here) const;

  /// In the table and its header. With `records`, its times also get a measurements file.
  void replace_block(int arch, const TableBlock& block, bool records = true) const;

  /// The headers that differ from their tables.
  [[nodiscard]] std::vector<std::filesystem::path> stale_headers() const;
  void write_headers() const;

 private:
  struct File {
    std::filesystem::path path;
    Measurements measurements;
  };
  using Files = std::map<std::pair<std::string, Problem>, File>;

  [[nodiscard]] std::set<std::filesystem::path> measurement_paths(bool of_blocks) const;
  [[nodiscard]] Files measurement_files() const;

  /// With no file yet, it inherits the table's measured entries.
  [[nodiscard]] File recorded(const Files& files, const Table& current, const std::string& card,
                              const Problem& problem) const;

  /// The table and its header.
  [[nodiscard]] std::vector<FileText> files_of(const Table& current) const;

  std::filesystem::path folder_;
};

}  // namespace chord
