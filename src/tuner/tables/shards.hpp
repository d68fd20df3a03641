// Parts of a run that separate jobs measure, and putting them together. docs/tables.md gives the format.
#pragma once

#include <functional>
#include <ostream>

#include "tables/measurements.hpp"

namespace chord {

constexpr int kReportFormat = 1;

struct Shard {
  int index = 1;  // from 1
  int count = 1;

  /// Points are dealt out in turn, since their cost grows along the list.
  [[nodiscard]] bool holds(size_t point) const { return static_cast<int>(point % count) == index - 1; }
};

/// As in "2/8".
Shard parse_shard(const std::string& text);

/// Returns the file, under `tables`. `run` is the same for all shards of a run.
std::filesystem::path write_shard(const std::filesystem::path& tables, const std::string& run,
                                  const Shard& shard, const std::vector<Measurements>& measurements);

/// Is given the text of each report, and that text parsed.
using ReportReader = std::function<void(const std::string&, const Json&)>;

/// The points of shards, reports and measurement files, whatever their order. Two different points of one
/// size are refused, and a missing shard draws a warning.
std::vector<Measurements> merge_files(const std::vector<std::filesystem::path>& paths, std::ostream& warnings,
                                      const ReportReader& read_report = {});

}  // namespace chord
