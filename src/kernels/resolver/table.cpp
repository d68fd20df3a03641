#include "resolver/table.hpp"

#include <algorithm>
#include <tuple>

#include "base/error.hpp"

namespace chord {
namespace {

Table parse_table(std::string_view text, std::optional<int> wanted) {
  const Json document = parse_json(text);
  check_format(document, kTableFormat);
  const int arch = parse_arch(text_field(document, "arch"));
  if (wanted && arch != *wanted) refuse("\"arch\" is {}, not {}", arch_name(arch), arch_name(*wanted));
  Table table{arch, {}};
  const auto read_list = [&](const char* key, const char* what, auto parse, auto& known, auto& skipped) {
    for (const Json& record : array_field(document, key)) {
      const size_t number = known.size() + skipped.size() + 1;
      try {
        known.push_back(parse(record));
      } catch (const Unknown& error) {
        skipped.push_back({record, fmt::format("{} {} for {} is skipped: {}", what, number, arch_name(arch),
                                               error.what())});
      } catch (const Error& error) {
        refuse("{} {}: {}", what, number, error.what());
      }
    }
  };
  read_list("entries", "entry", parse_entry, table.entries, table.skipped);
  if (document.contains("blocks"))
    read_list("blocks", "block", parse_block, table.blocks, table.skipped_blocks);
  put_in_order(table);
  return table;
}

}  // namespace

std::vector<Entry> Table::plain_entries() const {
  std::vector<Entry> plain(entries.size());
  std::ranges::transform(entries, plain.begin(), &TableEntry::entry);
  return plain;
}

std::vector<std::string> Table::notices() const {
  std::vector<std::string> lines(skipped.size());
  std::ranges::transform(skipped, lines.begin(), &SkippedEntry::notice);
  std::ranges::transform(skipped_blocks, std::back_inserter(lines), &SkippedEntry::notice);
  return lines;
}

std::filesystem::path table_path(const std::filesystem::path& folder, int arch) {
  return folder / (arch_name(arch) + ".json");
}

TableEntry parse_entry(const Json& record) {
  Entry entry{};
  entry.card = text_field(record, "card");
  check_card(entry.card);
  entry.problem = problem_fields(record);
  entry.rows_min = integer_field(record, "rows_min", 0, CHORD_MAX_ROWS);
  entry.rows_max = integer_field(record, "rows_max", entry.rows_min, CHORD_MAX_ROWS);
  entry.schedule = parse_schedule(text_field(record, "schedule"));
  const std::string source = text_field(record, "source");
  if (source != "measured" && source != "estimated")
    refuse("\"source\" is '{}', not measured or estimated", source);
  entry.measured = source == "measured";
  Json whole{{"card", entry.card}};
  set_problem_fields(whole, entry.problem);
  whole.update(record);
  return {entry, whole};
}

TableBlock parse_block(const Json& record) {
  const auto number = [&](const char* key, int low, int high) {
    return static_cast<int>(integer_field(record, key, low, high));
  };
  const std::string card = text_field(record, "card");
  check_card(card);
  const BlockShape shape{.format = format_fields(record),
                         .experts = number("experts", 1, CHORD_MAX_EXPERTS),
                         .all_experts = number("all_experts", 1, CHORD_MAX_EXPERTS),
                         .top_k = number("top_k", 1, CHORD_MAX_TOP_K),
                         .hidden = number("hidden", 1, CHORD_MAX_DIMENSION),
                         .width = number("width", 1, CHORD_MAX_DIMENSION),
                         .shared_width = number("shared_width", 0, CHORD_MAX_DIMENSION),
                         .gated = flag_field(record, "gated"),
                         .has_router = flag_field(record, "router")};
  return {{card, shape, number("most_tokens", 0, CHORD_MAX_ROWS)}, record};
}

Json block_key(const std::string& card, const BlockShape& s) {
  Json key{
      {"card", card},          {"experts", s.experts}, {"all_experts", s.all_experts},   {"top_k", s.top_k},
      {"hidden", s.hidden},    {"width", s.width},     {"shared_width", s.shared_width}, {"gated", s.gated},
      {"router", s.has_router}};
  set_format_fields(key, s.format);
  return key;
}

void put_in_order(Table& table) {
  const auto key_of = [](const TableBlock& b) { return std::tie(b.entry.card, b.entry.shape); };
  std::ranges::sort(table.blocks, {}, key_of);
  if (const auto twice = std::ranges::adjacent_find(table.blocks, {}, key_of); twice != table.blocks.end())
    refuse("{} {} comes twice", twice->entry.card, name_of(twice->entry.shape));

  std::ranges::sort(table.entries, {}, [](const TableEntry& e) {
    return std::tie(e.entry.card, e.entry.problem, e.entry.rows_min);
  });
  for (size_t i = 1; i < table.entries.size(); ++i) {
    const Entry& before = table.entries[i - 1].entry;
    const Entry& entry = table.entries[i].entry;
    if (before.card == entry.card && before.problem == entry.problem && entry.rows_min <= before.rows_max) {
      refuse("{} overlaps rows {} to {}", name_of(entry), before.rows_min, before.rows_max);
    }
  }
}

Table read_table_file(const std::filesystem::path& path, std::optional<int> arch) {
  const std::string text = read_file(path);
  try {
    return parse_table(text, arch);
  } catch (const std::exception& error) {
    refuse("{}: {}", path.string(), error.what());
  }
}

Table read_table(const std::filesystem::path& folder, int arch) {
  const std::filesystem::path path = table_path(folder, arch);
  return std::filesystem::exists(path) ? read_table_file(path, arch) : Table{arch, {}};
}

}  // namespace chord
