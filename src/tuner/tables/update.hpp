// Adding new points to what a folder has recorded, so that no size gets slower and no entry is lost.
#pragma once

#include "tables/measurements.hpp"

namespace chord {

/// A point that is recorded, but has no entry.
struct Unplaced {
  Problem problem;
  int64_t rows;

  [[nodiscard]] std::string notice() const;
  friend bool operator==(const Unplaced&, const Unplaced&) = default;
};

/// What a card runs with this table laid over the built-in one.
Resolver resolver_over(const Table& table, const std::string& card, int sms);

/// Refuses a card and problem of which the table has an entry that this build cannot run.
void check_replaceable(const Table& table, const std::string& card, const Problem& problem);

/// Puts `entries` in place of all those of their card and problem.
void replace_in(Table& table, const std::string& card, const Problem& problem,
                std::vector<TableEntry> entries);

/// Adds the points of `newer` to `recorded`, and brings the table up to date. Each keeps only the rows at
/// which it has beaten what the table runs by then. Returns those that keep none. Where nothing is recorded,
/// another folder's whole record is adopted as it is.
std::vector<Unplaced> add_points(const Measurements& newer, Measurements& recorded, Table& table);

}  // namespace chord
