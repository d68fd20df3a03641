#include "resolver/environment.hpp"

#include <charconv>
#include <cstdlib>

#include "base/error.hpp"

namespace chord {
namespace {

int parse_count(std::string_view text) {
  int value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end() || value < 1 || value > 1024)
    refuse("not a whole number from 1 to 1024");
  return value;
}

Simulation parse_simulation(std::string_view text) {
  const size_t colon = text.find(':');
  if (colon == std::string_view::npos) refuse("not an architecture and a number of SMs, such as sm120:48");
  return {parse_arch(text.substr(0, colon)), parse_count(text.substr(colon + 1))};
}

std::map<int, Table> read_tables(const std::filesystem::path& folder) {
  if (!std::filesystem::is_directory(folder)) refuse("not a folder");
  std::map<int, Table> tables;
  for (const int arch : kArchs) {
    if (std::filesystem::exists(table_path(folder, arch))) tables[arch] = read_table(folder, arch);
  }
  if (tables.empty()) refuse("the folder holds no table, such as sm90.json");
  return tables;
}

}  // namespace

void Simulation::apply(std::string& name, Target& target) const {
  const Architecture& own = architecture(target.arch);
  const Architecture& wanted = architecture(arch);
  if (sms > target.sms || wanted.shared_kib > own.shared_kib || (wanted.has_wgmma && !own.has_wgmma)) {
    throw Error(CHORD_INVALID_SETTING,
                fmt::format("CHORD_SIMULATE={}:{} asks for more than the {} has, which is {} with {} SMs",
                            arch_name(arch), sms, name, arch_name(target.arch), target.sms));
  }
  name += fmt::format(" as SM{} {}SM", arch, sms);
  target = {arch, card_of(name), sms, target.arch};
}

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
  read("CHORD_TABLES", settings.tables, read_tables);
  read("CHORD_SIMULATE", settings.simulation, parse_simulation);
  read("CHORD_W4A16_BM", settings.pins.block_m, parse_count);
  read("CHORD_W4A16_BN", settings.pins.block_n, parse_count);
  read("CHORD_W4A16_STAGES", settings.pins.stages, parse_count);
  read("CHORD_W4A16_CTAS", settings.pins.ctas_per_sm, parse_count);
  return settings;
}

const Environment& environment() {
  static const Environment settings = read_environment([](const char* name) { return std::getenv(name); });
  return settings;
}

}  // namespace chord
