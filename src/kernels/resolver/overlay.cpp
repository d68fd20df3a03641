#include "resolver/overlay.hpp"

#include <algorithm>

namespace chord {
namespace {

/// Its size, if its range was assumed from a race at that size alone.
std::optional<int64_t> only_size(const Json& record) {
  const Json rows = record.value("rows", Json());
  const Json routing = record.value("routing", Json());
  if (record.contains("probed") || !rows.is_number() || !routing.is_string()) return std::nullopt;
  const std::string text = routing;  // ends with the sizes: "of 6, 8, 11 tokens"
  if (text.find(',', text.rfind(" of ")) != std::string::npos) return std::nullopt;
  return rows.get<int64_t>();
}

bool is_outdone(const TableEntry& stored, const Entry& other) {
  const std::optional<int64_t> size = only_size(stored.record);
  return size && other.card == stored.entry.card && other.measured && !other.covers(*size);
}

/// The rows at which any entry of a shape starts, or has just ended.
class Edges {
 public:
  void add(const std::vector<Entry>& entries) {
    for (const Entry& e : entries) rows_[e.problem.shape()].insert({e.rows_min, e.rows_max + 1});
  }

  /// The stretches of `whole` in which `holds(rows)`, which may change only at an edge.
  template <class Holds>
  [[nodiscard]] std::vector<Entry> parts(const Entry& whole, Holds holds) const {
    std::vector<Entry> found;
    const std::set<int64_t>& edges = rows_.at(whole.problem.shape());
    for (auto edge = edges.find(whole.rows_min); *edge <= whole.rows_max; ++edge) {
      if (!holds(*edge)) continue;
      if (found.empty() || found.back().rows_max + 1 != *edge) found.emplace_back(whole).rows_min = *edge;
      found.back().rows_max = *std::next(edge) - 1;
    }
    return found;
  }

 private:
  std::map<Problem, std::set<int64_t>> rows_;
};

}  // namespace

std::vector<Entry> laid_over(const Table& table, std::vector<Entry> below, const Target& target) {
  for (Entry& entry : below) entry.from_environment = false;
  if (table.entries.empty()) return below;
  const Resolver own(target, table.plain_entries());
  const Resolver others(target, below);
  Edges edges;
  edges.add(table.plain_entries());
  edges.add(below);

  std::vector<Entry> entries;
  std::vector<Entry> repeated;
  for (const TableEntry& stored : table.entries) {
    const Problem& problem = stored.entry.problem;
    const auto stays = [&](int64_t rows) {
      const Entry* other = others.entry_for(problem, rows);
      return other == nullptr || !is_outdone(stored, *other);
    };
    std::ranges::move(edges.parts(stored.entry, stays), std::back_inserter(entries));
    for (int format = 0; format < kFormatCount; ++format) {
      if (format == problem.format || with_finest_groups(format) != problem.format) continue;
      Entry coarser = stored.entry;
      coarser.problem = problem.as(format);
      const auto hides = [&](int64_t rows) {
        const Entry* other = others.entry_of_format(coarser.problem, rows);
        return other != nullptr && own.entry_of_format(coarser.problem, rows) == nullptr && stays(rows) &&
               !is_outdone(stored, *other);
      };
      std::ranges::move(edges.parts(coarser, hides), std::back_inserter(repeated));
    }
  }
  std::ranges::move(repeated, std::back_inserter(entries));
  for (Entry& entry : entries) entry.from_environment = true;
  std::ranges::move(below, std::back_inserter(entries));
  return entries;
}

}  // namespace chord
