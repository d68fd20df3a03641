#include "locations.hpp"

#include <fmt/ranges.h>

#include <map>

#include "base/error.hpp"

namespace chord::cli {
namespace {

namespace fs = std::filesystem;

/// The installed data, or the checkout that holds the build folder.
fs::path own_data() {
  const fs::path folder = fs::path(program_path()).parent_path();
  const fs::path installed = folder / CHORD_DATA_FROM_BIN;
  return (fs::is_directory(installed) ? installed : folder.parent_path()).lexically_normal();
}

std::map<std::string, fs::path> named_profiles() {
  std::map<std::string, fs::path> profiles;
  for (const fs::path& folder : {fs::path("configs"), own_data() / "configs"}) {
    if (!fs::is_directory(folder)) continue;
    for (const fs::path& file : fs::directory_iterator(folder)) {
      if (file.extension() == ".yaml" && !file.stem().string().starts_with('.'))
        profiles.emplace(file.stem(), file);
    }
  }
  return profiles;
}

}  // namespace

std::string program_path() { return fs::read_symlink("/proc/self/exe"); }

Profile find_profile(const std::string& name_or_path) {
  const auto profiles = named_profiles();
  if (profiles.contains(name_or_path)) return read_profile(profiles.at(name_or_path));
  if (fs::exists(name_or_path)) return read_profile(name_or_path);
  std::vector<std::string> names;
  names.reserve(profiles.size());
  for (const auto& [name, path] : profiles) names.push_back(name);
  refuse("'{}' is neither a file nor one of the profiles {}", name_or_path, fmt::join(names, ", "));
}

std::vector<Profile> profiles_of_card(const std::string& card) {
  std::vector<Profile> profiles;
  for (const auto& [name, path] : named_profiles()) {
    if (name.starts_with(card + "_")) profiles.push_back(read_profile(path));
  }
  return profiles;
}

std::string peer_driver(const std::string& peer) { return own_data() / "peers" / (peer + "_driver.py"); }

Store own_tables() { return Store(own_data() / "tables"); }

Store tables_to_write(const std::string& given) { return Store(given.empty() ? "tables" : given); }

Store tables_to_read(const std::string& given) {
  Store store = tables_to_write(given);
  if (fs::is_directory(store.folder())) return store;
  if (!given.empty()) refuse("{} is not a folder", given);
  return own_tables();
}

Store measurements_to_read(const std::string& given) {
  if (given.empty() && !fs::is_directory("tables/measurements")) return own_tables();
  return tables_to_read(given);
}

}  // namespace chord::cli
