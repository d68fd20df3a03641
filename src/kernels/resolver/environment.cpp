#include "resolver/environment.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "base/error.hpp"
#include "resolver/table.hpp"

namespace chord {
namespace {

int parse_pin(std::string_view text) {
  int value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end() || value < 1 || value > 1024)
    refuse("not a whole number from 1 to 1024");
  return value;
}

std::map<int, std::vector<Entry>> read_tables(const std::filesystem::path& folder,
                                              std::vector<std::string>& skipped) {
  if (!std::filesystem::is_directory(folder)) refuse("not a folder");
  std::map<int, std::vector<Entry>> tables;
  for (const int arch : kArchs) {
    if (!std::filesystem::exists(table_path(folder, arch))) continue;
    const Table table = read_table(folder, arch);
    std::ranges::copy(table.notices(), std::back_inserter(skipped));
    tables[arch] = table.plain_entries();
    for (Entry& entry : tables[arch]) entry.from_environment = true;
  }
  if (tables.empty()) refuse("the folder holds no table, such as sm90.json");
  return tables;
}

}  // namespace

Environment read_environment(const std::function<const char*(const char*)>& lookup) {
  const auto read = [&](const char* name, auto& result, auto parse) {
    const char* text = lookup(name);
    if (text == nullptr || *text == '\0') return;
    try {
      result = parse(text);
    } catch (const std::exception& error) {
      throw Error(CHORD_INVALID_SETTING, fmt::format("{}={}: {}", name, text, error.what()));
    }
  };
  Environment settings;
  read("CHORD_TABLES", settings.tables,
       [&](const char* folder) { return read_tables(folder, settings.skipped); });
  read("CHORD_W4A16_BM", settings.pins.block_m, parse_pin);
  read("CHORD_W4A16_BN", settings.pins.block_n, parse_pin);
  read("CHORD_W4A16_STAGES", settings.pins.stages, parse_pin);
  read("CHORD_W4A16_CTAS", settings.pins.ctas_per_sm, parse_pin);
  return settings;
}

const Environment& environment() {
  static const Environment settings = read_environment([](const char* name) { return std::getenv(name); });
  return settings;
}

}  // namespace chord
