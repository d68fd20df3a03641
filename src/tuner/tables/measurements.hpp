// The record of every timing of one problem on one card. docs/tables.md gives the format.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "resolver/table.hpp"
#include "results/coverage.hpp"

namespace chord {

struct Point {
  int64_t rows = 0;
  Json provenance;  // copied into the table's entry
  SweepResult result;
  std::optional<Coverage>
      coverage{};  // none in format 1, whose points got their ranges from their neighbours
};

struct Measurements {
  int arch = 0;
  std::string card;
  Problem problem{};
  std::vector<Point> points;  // those with no coverage, by ascending rows; then the others, oldest first
  std::vector<TableEntry> inherited{};  // entries that the table had before there were measurements
  bool is_whole = false;                // for a merge: all that one folder had recorded, and no more
};

/// As in Measurements.
void put_in_order(std::vector<Point>& points);

std::string format_measurements(const Measurements& measurements);
Measurements parse_measurements(const Json& document);

/// Nothing for a file of a weight format that this build lacks.
std::optional<Measurements> read_measurements(const std::filesystem::path& path);

/// A JSON object whose last field is a list, with one item on each line so that diffs stay readable.
std::string format_listing(const Json& head, const char* key, const std::vector<Json>& items);

struct Listing {
  const char* key;
  std::vector<Json> items;
};

/// Likewise with several lists.
std::string format_listing(const Json& head, const std::vector<Listing>& lists);

}  // namespace chord
