// The one file that holds all that `chord qualify` found. docs/tables.md gives the format.
#pragma once

#include "profile/profile.hpp"
#include "qualify/verdict.hpp"
#include "search/backend.hpp"
#include "tables/store.hpp"

namespace chord {

/// It takes the profile's measurements from the store. Returns the file, which lies in the store's folder.
std::filesystem::path write_report(const Store& store, const Profile& profile, const Card& card,
                                   const std::vector<Comparison>& comparisons);

/// What a report has beside its measurements, which merge_files() reads.
class Report {
 public:
  Report(const std::string& text, const Json& document);

  /// Adds its blocks, and a copy of it, from which the engines take the verdict. Returns how many blocks.
  [[nodiscard]] size_t add_to(const Store& store) const;

 private:
  FileText file_;  // its path is within a tables folder
  int arch_;
  std::vector<TableBlock> blocks_;
};

}  // namespace chord
