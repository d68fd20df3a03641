#include "tables/store.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "tables/header.hpp"
#include "tables/select.hpp"

namespace chord {
namespace {

/// Whether `entries` has one of the same card and problem that passes `test`.
template <class Test>
bool has_sibling(const std::vector<TableEntry>& entries, const Entry& entry, Test test) {
  return std::ranges::any_of(entries, [&](const TableEntry& other) {
    return other.entry.card == entry.card && other.entry.problem == entry.problem && test(other.entry);
  });
}

}  // namespace

std::string format_table(const Table& table) {
  std::vector<Json> records(table.entries.size());
  std::ranges::transform(table.entries, records.begin(), &TableEntry::record);
  return format_listing({{"format", kTableFormat}, {"arch", arch_name(table.arch)}}, "entries", records);
}

std::filesystem::path Store::measurements_path(const std::string& card, const Problem& problem) const {
  return folder_ / "measurements" / card / (name_of(problem) + ".json");
}

std::vector<Measurements> Store::measurements() const {
  if (!std::filesystem::is_directory(folder_ / "measurements")) return {};
  std::set<std::filesystem::path> paths;
  for (const auto& file : std::filesystem::recursive_directory_iterator(folder_ / "measurements")) {
    if (file.path().extension() == ".json" && !file.path().filename().string().starts_with('.'))
      paths.insert(file);
  }
  std::vector<Measurements> all(paths.size());
  std::ranges::transform(paths, all.begin(), read_measurements);
  return all;
}

Measurements Store::recorded(int arch, const std::string& card, const Problem& problem) const {
  const std::filesystem::path path = measurements_path(card, problem);
  return std::filesystem::exists(path) ? read_measurements(path) : Measurements{arch, card, problem, {}};
}

void Store::check_writable(int arch, const std::string& card, const std::vector<Problem>& problems) const {
  const FolderLock lock(folder_);
  std::ignore = table(arch);
  for (const Problem& problem : problems) std::ignore = recorded(arch, card, problem);
}

void Store::add(const std::vector<Measurements>& newer) const {
  const FolderLock lock(folder_);
  std::vector<FileText> files;
  std::map<int, std::vector<TableEntry>> entries_of;
  for (const Measurements& m : newer) {
    Measurements all = recorded(m.arch, m.card, m.problem);
    all.update(m.points);
    files.push_back({measurements_path(all.card, all.problem), format_measurements(all)});
    std::ranges::move(select_entries(all), std::back_inserter(entries_of[all.arch]));
  }
  for (const auto& [arch, entries] : entries_of)
    std::ranges::move(files_with(arch, entries), std::back_inserter(files));
  write_atomically(files);
}

void Store::replace_entries(int arch, const std::vector<TableEntry>& entries) const {
  const FolderLock lock(folder_);
  write_atomically(files_with(arch, entries));
}

std::vector<FileText> Store::files_with(int arch, std::vector<TableEntry> entries) const {
  Table merged = table(arch);
  std::erase_if(entries, [&](const TableEntry& e) {
    return !e.entry.measured &&
           has_sibling(merged.entries, e.entry, [](const Entry& old) { return old.measured; });
  });
  std::erase_if(merged.entries, [&](const TableEntry& old) {
    return has_sibling(entries, old.entry, [](const Entry& /*newer*/) { return true; });
  });
  std::ranges::move(entries, std::back_inserter(merged.entries));
  put_in_order(merged);
  return {{table_path(folder_, arch), format_table(merged)},
          {header_path(folder_, arch), format_header(merged)}};
}

std::vector<std::filesystem::path> Store::stale_headers() const {
  std::vector<std::filesystem::path> stale;
  for (const int arch : kArchs) {
    const Table current = table(arch);
    const std::filesystem::path path = header_path(folder_, arch);
    if (current.entries.empty() && !std::filesystem::exists(path)) continue;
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
