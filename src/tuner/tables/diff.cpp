#include "tables/diff.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.hpp"
#include "results/sweep_result.hpp"
#include "tables/blocks.hpp"

namespace chord {
namespace {

using Key = std::pair<std::string, Problem>;

const TableEntry* covering(const Table& table, const Key& key, int64_t rows) {
  const auto found = std::ranges::find_if(table.entries, [&](const TableEntry& t) {
    const Entry& e = t.entry;
    return e.problem == key.second && e.card == key.first && e.rows_min <= rows && rows <= e.rows_max;
  });
  return found == table.entries.end() ? nullptr : &*found;
}

std::string describe(const TableEntry* t) {
  return t == nullptr ? "no entry" : name_of(t->entry.schedule) + (t->entry.measured ? "" : " (estimated)");
}

/// Zero where the entry has none.
double number(const TableEntry* t, const char* key) {
  return t != nullptr && t->record.contains(key) && t->record[key].is_number() ? t->record[key].get<double>()
                                                                               : 0;
}

/// The old schedule's time in the race that replaced it, or else its own if that is of the same size.
double comparable_us(const TableEntry* was, const TableEntry* now) {
  if (was == nullptr || now == nullptr) return 0;
  const Json replaced = now->record.value("replaced", Json::object());
  if (replaced.value("schedule", "") == name_of(was->entry.schedule)) return replaced.value("us", 0.0);
  return number(was, "rows") == number(now, "rows") ? number(was, "us") : 0;
}

}  // namespace

std::string diff_tables(const Table& before, const Table& after) {
  if (before.arch != after.arch)
    refuse("one table is for {} and the other for {}", arch_name(before.arch), arch_name(after.arch));
  std::map<Key, std::set<int64_t>> starts;  // of the ranges within which neither table changes
  for (const Table* table : {&before, &after}) {
    for (const auto& [e, record] : table->entries)
      starts[{e.card, e.problem}].insert({e.rows_min, e.rows_max + 1});
  }

  std::string text = diff_blocks(before, after);
  size_t changes = 0;
  std::vector<double> ratios;
  for (const auto& [key, rows] : starts) {
    for (auto low = rows.begin(), next = std::next(low); next != rows.end(); low = next++) {
      const TableEntry* was = covering(before, key, *low);
      const TableEntry* now = covering(after, key, *low);
      if (describe(was) == describe(now)) continue;
      ++changes;
      text += fmt::format("{}: {} -> {}", name_of(Entry{key.first, key.second, *low, *next - 1, {}, false}),
                          describe(was), describe(now));
      const auto size = static_cast<int64_t>(number(now, "rows"));
      const double old_us = *low <= size && size < *next ? comparable_us(was, now) : 0;
      if (old_us > 0 && number(now, "us") > 0) {
        ratios.push_back(number(now, "us") / old_us);
        text += fmt::format("; {} -> {} us at {} rows ({:+.1f}%)", old_us, number(now, "us"), size,
                            100 * (ratios.back() - 1));
      }
      text += '\n';
    }
  }
  text += fmt::format("Ranges that changed: {}", changes);
  if (!ratios.empty()) {
    text += fmt::format("; with both times: {}, geometric mean {:+.1f}%", ratios.size(),
                        100 * (geometric_mean(ratios) - 1));
  }
  return text + '\n';
}

}  // namespace chord
