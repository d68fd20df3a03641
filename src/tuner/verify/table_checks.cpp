#include "verify/table_checks.hpp"

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "resolver/heuristic.hpp"
#include "results/code_hash.hpp"
#include "tables/blocks.hpp"
#include "tables/select.hpp"

namespace chord {
namespace {

/// In any key order.
nlohmann::json content(const Json& record) { return record; }

/// Tuning a size again leaves its old entry the rows that the new winner did not win, and those past the last
/// probe.
bool needs_tuning(const TableEntry& entry, const Table& table) {
  const auto renews = [&](const TableEntry& other) {
    return other.entry.card == entry.entry.card && other.entry.problem == entry.entry.problem &&
           other.entry.measured && other.record.value("rows", Json()) == entry.record.value("rows", Json()) &&
           !is_stale(other, table.arch);
  };
  return is_stale(entry, table.arch) && std::ranges::none_of(table.entries, renews);
}

void check_entries(const Table& table, Findings& findings) {
  findings.checks += static_cast<int>(table.entries.size());
  const auto stale =
      std::ranges::count_if(table.entries, [&](const TableEntry& e) { return needs_tuning(e, table); });
  if (stale > 0) {
    findings.warnings.push_back(
        fmt::format("{} of the {} entries for {} were measured on other kernel code: run chord tune", stale,
                    table.entries.size(), arch_name(table.arch)));
  }
  const Resolver resolver({table.arch, "", kUsualSms}, table.plain_entries());
  std::ranges::copy(table.notices(), std::back_inserter(findings.warnings));
  std::ranges::copy(resolver.notices(), std::back_inserter(findings.warnings));
}

void check_blocks(const Table& table, Findings& findings) {
  for (const TableBlock& block : table.blocks) {
    ++findings.checks;
    const std::string name = fmt::format("{} {}", block.entry.card, name_of(block.entry.shape));
    if (guarded([&] {
          if (winning_tokens(block.record) != block.entry.most_tokens)
            refuse("its limit does not follow from its times");
        }) != CHORD_OK)
      findings.failures.push_back(
          fmt::format("{}: {}: run chord tune --layout block", name, chord_last_error()));
    if (is_stale(block, table.arch))
      findings.warnings.push_back(
          fmt::format("{} was measured on other kernel code: run chord tune --layout block", name));
  }
}

void check_selection(const Table& table, const Measurements& measurements, Findings& findings) {
  if (!are_same(entries_of(table, measurements.card, measurements.problem), select_entries(measurements))) {
    findings.failures.push_back(
        fmt::format("the entries of {} {} do not follow from their measurements: run chord tune --replay",
                    measurements.card, name_of(measurements.problem)));
  }
}

void check_estimates(const Table& table, const std::vector<Measurements>& all, Findings& findings) {
  std::map<std::string, int> outdated;  // by card
  for (const Measurements& basis : all) {
    std::map<std::string, std::vector<TableEntry>> current;  // by card
    for (const auto& [entry, record] : table.entries) {
      if (entry.measured || basis.problem != entry.problem || record.value("basis", Json()) != basis.card)
        continue;
      if (!current.contains(entry.card))
        current[entry.card] = estimate_entries(basis, entry.card, table.arch);
      if (std::ranges::count(current[entry.card], content(record),
                             [](const TableEntry& e) { return content(e.record); }) == 0)
        ++outdated[entry.card];
    }
  }
  for (const auto& [card, count] : outdated) {
    findings.warnings.push_back(
        fmt::format("{} estimates for {} do not follow from today's measurements: run chord tune --estimate",
                    count, card));
  }
}

}  // namespace

Findings check_tables(const Store& store) {
  Findings findings;
  const std::vector<Measurements> all = store.measurements();
  for (const int arch : kArchs) {
    const Table table = store.table(arch);
    check_entries(table, findings);
    check_blocks(table, findings);
    check_estimates(table, all, findings);
    for (const Measurements& measurements : all) {
      if (measurements.arch == arch) check_selection(table, measurements, findings);
    }
  }
  if (findings.checks == 0 && all.empty()) refuse("{} holds no table", store.folder().string());
  for (const auto& path : store.stale_headers()) {
    findings.failures.push_back(fmt::format("{} is stale: run chord generate", path.string()));
  }
  return findings;
}

}  // namespace chord
