#include "tables/store.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.hpp"
#include "tables/header.hpp"
#include "tables/select.hpp"

namespace chord {

std::string format_table(const Table& table) {
  const auto records_of = [](const auto& known, const std::vector<SkippedEntry>& skipped) {
    std::vector<Json> records(known.size());
    std::ranges::transform(known, records.begin(), [](const auto& entry) { return entry.record; });
    std::ranges::transform(skipped, std::back_inserter(records), &SkippedEntry::record);
    return records;
  };
  std::vector<Listing> lists{{"entries", records_of(table.entries, table.skipped)},
                             {"blocks", records_of(table.blocks, table.skipped_blocks)}};
  if (lists.back().items.empty()) lists.pop_back();
  return format_listing({{"format", kTableFormat}, {"arch", arch_name(table.arch)}}, lists);
}

bool names_a_block(const std::filesystem::path& path) {
  return path.filename().string().starts_with("block-");
}

std::set<std::filesystem::path> Store::measurement_paths(bool of_blocks) const {
  if (!std::filesystem::is_directory(folder_ / "measurements")) return {};
  std::set<std::filesystem::path> paths;
  for (const auto& file : std::filesystem::recursive_directory_iterator(folder_ / "measurements")) {
    if (file.path().extension() == ".json" && !file.path().filename().string().starts_with('.') &&
        names_a_block(file) == of_blocks)
      paths.insert(file);
  }
  return paths;
}

std::vector<Table> Store::measured_blocks() const {
  std::vector<Table> all;
  for (const std::filesystem::path& path : measurement_paths(true)) all.push_back(read_table_file(path));
  return all;
}

Store::Files Store::measurement_files() const {
  Files files;
  for (const std::filesystem::path& path : measurement_paths(false)) {
    const std::optional<Measurements> known = read_measurements(path);
    if (!known) continue;
    const Measurements& m = *known;
    if (const auto [other, is_new] = files.try_emplace({m.card, m.problem}, File{path, m}); !is_new) {
      refuse("{} and {} both hold {} {}: move one out of the folder", other->second.path.string(),
             path.string(), m.card, name_of(m.problem));
    }
  }
  return files;
}

std::vector<Measurements> Store::measurements() const {
  std::vector<Measurements> all;
  for (auto& [key, file] : measurement_files()) all.push_back(std::move(file.measurements));
  return all;
}

Store::File Store::recorded(const Files& files, const Table& current, const std::string& card,
                            const Problem& problem) const {
  check_replaceable(current, card, problem);
  std::vector<TableEntry> entries = entries_of(current, card, problem);
  std::erase_if(entries, [](const TableEntry& e) { return !e.entry.measured; });
  const auto found = files.find({card, problem});
  if (found == files.end())
    return {folder_ / "measurements" / card / (name_of(problem) + ".json"),
            {current.arch, card, problem, {}, entries}};
  if (!entries.empty() && !are_same(entries, select_entries(found->second.measurements))) {
    refuse("the entries of {} {} in {} do not follow from {}: run chord tune --replay", card,
           name_of(problem), table_path(folder_, current.arch).string(), found->second.path.string());
  }
  return found->second;
}

void Store::check_writable(int arch, const std::string& card, const std::vector<Problem>& problems) const {
  const FolderLock lock(folder_);
  const Files files = measurement_files();
  const Table current = table(arch);
  for (const Problem& problem : problems) std::ignore = recorded(files, current, card, problem);
}

std::vector<Unplaced> Store::add(const std::vector<Measurements>& newer) const {
  const FolderLock lock(folder_);
  const Files files = measurement_files();
  std::vector<FileText> texts;
  std::map<int, Table> tables;
  std::vector<Unplaced> unplaced;
  for (const Measurements& m : newer) {
    if (!tables.contains(m.arch)) tables[m.arch] = table(m.arch);
    File file = recorded(files, tables[m.arch], m.card, m.problem);
    std::ranges::copy(add_points(m, file.measurements, tables[m.arch]), std::back_inserter(unplaced));
    texts.push_back({file.path, format_measurements(file.measurements)});
  }
  for (const auto& [arch, current] : tables) std::ranges::move(files_of(current), std::back_inserter(texts));
  write_atomically(texts);
  return unplaced;
}

void Store::replace_entries(int arch, const std::vector<TableEntry>& entries, bool from_here) const {
  const FolderLock lock(folder_);
  Table merged = table(arch);
  std::map<std::pair<std::string, Problem>, std::vector<TableEntry>> groups;
  for (const TableEntry& e : entries) groups[{e.entry.card, e.entry.problem}].push_back(e);
  for (const auto& [key, group] : groups) {
    const std::vector<TableEntry> old = entries_of(merged, key.first, key.second);
    if (std::ranges::any_of(old, [](const TableEntry& e) { return e.entry.measured; })) {
      if (!group.front().entry.measured) continue;
      const std::vector<int64_t> sizes = sizes_of(group);
      const auto stays = [&](int64_t size) { return std::ranges::count(sizes, size) != 0; };
      if (from_here ? !std::ranges::all_of(sizes_of(old), stays) : !are_same(old, group)) {
        refuse("{} has entries of {} {} that these measurements lack: move it away to replay without them",
               table_path(folder_, arch).string(), key.first, name_of(key.second));
      }
    }
    replace_in(merged, key.first, key.second, group);
  }
  write_atomically(files_of(merged));
}

void Store::replace_block(int arch, const TableBlock& block, bool records) const {
  const FolderLock lock(folder_);
  Table merged = table(arch);
  std::erase_if(merged.blocks, [&](const TableBlock& old) {
    return old.entry.card == block.entry.card && old.entry.shape == block.entry.shape;
  });
  merged.blocks.push_back(block);
  put_in_order(merged);
  std::vector<FileText> texts = files_of(merged);
  if (records)
    texts.push_back({folder_ / "measurements" / block.entry.card / (name_of(block.entry.shape) + ".json"),
                     format_table({.arch = arch, .entries = {}, .blocks = {block}})});
  write_atomically(texts);
}

std::vector<FileText> Store::files_of(const Table& current) const {
  return {{table_path(folder_, current.arch), format_table(current)},
          {header_path(folder_, current.arch), format_header(current)}};
}

std::vector<std::filesystem::path> Store::stale_headers() const {
  std::vector<std::filesystem::path> stale;
  for (const int arch : kArchs) {
    const Table current = table(arch);
    const std::filesystem::path path = header_path(folder_, arch);
    if (current.entries.empty() && current.blocks.empty() && !std::filesystem::exists(path)) continue;
    if (!file_holds(path, format_header(current))) stale.push_back(path);
  }
  return stale;
}

void Store::write_headers() const {
  const FolderLock lock(folder_);
  std::vector<Table> tables;
  std::ranges::transform(kArchs, std::back_inserter(tables), [&](int arch) { return table(arch); });
  for (const Table& current : tables)
    write_atomically(header_path(folder_, current.arch), format_header(current));
}

}  // namespace chord
