#include "tables/explain.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "resolver/overlay.hpp"
#include "results/code_hash.hpp"

namespace chord {
namespace {

std::string rival(const Json& record, const char* key, const char* label) {
  if (!record.contains(key)) return "";
  const double us = field(record[key], "us");
  return labelled(label, fmt::format("{}: {} us ({:+.1f}%)", shown(record[key], "schedule"), us,
                                     100 * (us / field(record, "us").get<double>() - 1)));
}

std::string evidence(const TableEntry& t, int arch) {
  const Json& r = t.record;
  if (!t.entry.measured)
    return labelled("estimated",
                    fmt::format("from the measurements of {}; it has no time", shown(r, "basis")));
  std::string text = labelled(
      "measured",
      fmt::format("{} us at {} rows{}, on {} (driver {}, CUDA {}){}", shown(r, "us"), shown(r, "rows"),
                  t.entry.problem.layout == CHORD_LAYOUT_LAYER ? " for the whole layer" : "",
                  shown(r, "device"), shown(r, "driver"), shown(r, "toolkit"),
                  is_stale(t, arch) ? "; stale: on other kernel code" : ""));
  text += labelled("routing", shown(r, "routing")) + rival(r, "runner_up", "runner-up") +
          rival(r, "replaced", "replaced");
  if (!r.contains("floor_us")) return text + labelled("floor", "not recorded");
  const double floor_us = r["floor_us"];
  return text + labelled("floor", fmt::format("{} us; the schedule takes {:.2f}x that", floor_us,
                                              field(r, "us").get<double>() / floor_us));
}

/// The stored entry that laid_over() made this one from.
const TableEntry& source_of(const Entry& entry, const Table& table, int64_t rows) {
  const auto of_format = [&](int format) {
    return std::ranges::find_if(table.entries, [&](const TableEntry& t) {
      return t.entry.card == entry.card && t.entry.problem == entry.problem.as(format) &&
             t.entry.covers(rows);
    });
  };
  const auto own = of_format(entry.problem.format);
  return own != table.entries.end() ? *own : *of_format(with_finest_groups(entry.problem.format));
}

}  // namespace

std::string labelled(const char* label, const std::string& text) {
  return fmt::format("  {:<10} {}\n", label, text);
}

std::string shown(const Json& record, const char* key) {
  const Json value = record.value(key, Json("unknown"));
  return value.is_string() ? value.get<std::string>() : value.dump();
}

std::string explain(const std::vector<NamedTable>& tables, const Target& target, const Pins& pins,
                    const Problem& problem, int64_t rows) {
  std::vector<Entry> entries;
  std::string origin = labelled("origin", "heuristic: no entry covers this shape and size");
  for (auto i = std::ssize(tables) - 1; i >= 0; --i) {
    const NamedTable& named = tables[i];
    entries = laid_over(named.table, std::move(entries), target);
    const Resolver resolver(target, entries);
    const Entry* entry = resolver.best_entry(problem, rows);
    if (entry == nullptr || !entry->from_environment) continue;
    const TableEntry& stored = source_of(*entry, named.table, rows);
    origin = labelled("origin", fmt::format("{}: {}, in {}",
                                            resolver.is_borrowed(*entry, problem) ? "borrowed" : "exact",
                                            name_of(stored.entry), named.name)) +
             evidence(stored, target.arch);
  }
  return labelled("schedule", name_of(Resolver(target, entries, pins).resolve(problem, rows).schedule) +
                                  (pins.any() ? ", after the CHORD_W4A16_* pins" : "")) +
         origin;
}

}  // namespace chord
