// Strict reading of a YAML mapping, with errors that name the file, the line and the key.
#pragma once

#include <yaml-cpp/yaml.h>

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace chord {

/// The file's one document.
YAML::Node load_yaml(const std::filesystem::path& path);

class YamlMap {
 public:
  /// Refuses a key that is not in `known`, or that comes twice.
  YamlMap(std::string file, const YAML::Node& node, std::initializer_list<std::string_view> known);

  [[nodiscard]] bool has(const char* key) const { return node_[key].IsDefined(); }

  /// Calls `use` on the key's value, and puts the place in front of any error that it throws.
  void read(const char* key, const std::function<void(const std::string&)>& use) const;

  /// Likewise for each item of a list that is not empty. A lone value counts as a list of one.
  void read_each(const char* key, const std::function<void(const std::string&)>& use) const;

  [[nodiscard]] YamlMap map(const char* key, std::initializer_list<std::string_view> known) const;
  [[nodiscard]] std::vector<YamlMap> maps(const char* key,
                                          std::initializer_list<std::string_view> known) const;

  [[nodiscard]] int integer(const char* key, int low, int high) const;
  [[nodiscard]] std::vector<int> integers(const char* key, int low, int high) const;

  [[noreturn]] void fail(const char* key, std::string_view message) const;

 private:
  [[nodiscard]] YAML::Node value(const char* key) const;
  [[nodiscard]] std::vector<YAML::Node> items(const char* key) const;
  void use_scalar(const YAML::Node& node, const char* key,
                  const std::function<void(const std::string&)>& use) const;
  [[noreturn]] void fail_at(const YAML::Node& node, std::string_view key, std::string_view message) const;

  std::string file_;
  YAML::Node node_;
};

}  // namespace chord
