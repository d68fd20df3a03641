#include "tables/explain.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "results/code_hash.hpp"

namespace chord {
namespace {

std::string labelled(const char* label, const std::string& text) {
  return fmt::format("  {:<10} {}\n", label, text);
}

std::string shown(const Json& record, const char* key) {
  const Json value = record.value(key, Json("unknown"));
  return value.is_string() ? value.get<std::string>() : value.dump();
}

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

}  // namespace

std::string explain(const std::vector<NamedTable>& tables, const Target& target, const Pins& pins,
                    const Problem& problem, int64_t rows) {
  std::vector<Entry> entries;
  for (const NamedTable& named : tables)
    std::ranges::copy(named.table.plain_entries(), std::back_inserter(entries));
  const Resolver resolver(target, entries, pins);
  std::string text = labelled("schedule", name_of(resolver.resolve(problem, rows).schedule) +
                                              (pins.any() ? ", after the CHORD_W4A16_* pins" : ""));

  const Entry* entry = resolver.best_entry(problem, rows);
  if (entry == nullptr) return text + labelled("origin", "heuristic: no entry covers this shape and size");
  for (const auto& [name, table] : tables) {
    for (const TableEntry& t : table.entries) {
      if (name_of(t.entry) != name_of(*entry) || t.entry.measured != entry->measured) continue;
      return text +
             labelled("origin", fmt::format("{}: {}, in {}",
                                            resolver.is_borrowed(*entry, problem) ? "borrowed" : "exact",
                                            name_of(*entry), name)) +
             evidence(t, target.arch);
    }
  }
  return text;
}

}  // namespace chord
