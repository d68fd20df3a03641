// The record of every timing of one problem on one card. docs/tables.md gives the format.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "resolver/json_fields.hpp"
#include "search/sweep.hpp"

namespace chord {

/// Of the device code that this program was built from.
const char* kernel_hash();

struct Point {
  int64_t rows = 0;
  Json provenance;  // copied into the table's entry
  SweepResult result;
};

struct Measurements {
  int arch = 0;
  std::string card;
  Problem problem{};
  std::vector<Point> points;  // by ascending rows

  /// Newer points replace those of the same size; the others stay.
  void update(const std::vector<Point>& newer);
};

std::string format_measurements(const Measurements& measurements);
Measurements parse_measurements(const Json& document);
Measurements read_measurements(const std::filesystem::path& path);

/// A JSON object whose last field is a list, with one item on each line so that diffs stay readable.
std::string format_listing(const Json& head, const char* key, const std::vector<Json>& items);

}  // namespace chord
