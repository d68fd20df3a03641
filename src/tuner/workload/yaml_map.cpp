#include "workload/yaml_map.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "api/error.hpp"

namespace chord {
namespace {

int parse_integer(std::string_view text, int low, int high) {
  int value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end() || value < low || value > high) {
    refuse("'{}' is not a whole number from {} to {}", text, low, high);
  }
  return value;
}

int line_of(const YAML::Node& node) { return std::max(node.Mark().line, 0) + 1; }

}  // namespace

YamlMap::YamlMap(std::string file, const YAML::Node& node, std::initializer_list<std::string_view> known)
    : file_(std::move(file)), node_(node) {
  if (!node.IsMap()) refuse("{}:{}: expected keys such as {}", file_, line_of(node), fmt::join(known, ", "));
  std::set<std::string> seen;
  for (const auto& pair : node) {
    const std::string& key = pair.first.Scalar();
    if (std::ranges::count(known, key) == 0) {
      fail_at(pair.first, key, fmt::format("unknown key; the keys here are {}", fmt::join(known, ", ")));
    }
    if (!seen.insert(key).second) fail_at(pair.first, key, "given twice");
  }
}

void YamlMap::fail_at(const YAML::Node& node, std::string_view key, std::string_view message) const {
  refuse("{}:{}: {}: {}", file_, line_of(node), key, message);
}

void YamlMap::fail(const char* key, std::string_view message) const {
  for (const auto& pair : node_) {
    if (pair.first.Scalar() == key) fail_at(pair.first, key, message);
  }
  fail_at(node_, key, message);
}

YAML::Node YamlMap::value(const char* key) const {
  if (!has(key)) fail(key, "missing");
  if (node_[key].IsNull()) fail(key, "has no value");
  return node_[key];
}

std::vector<YAML::Node> YamlMap::items(const char* key) const {
  const YAML::Node list = value(key);
  if (!list.IsSequence()) return {list};
  if (list.size() == 0) fail(key, "the list is empty");
  return {list.begin(), list.end()};
}

void YamlMap::use_scalar(const YAML::Node& node, const char* key,
                         const std::function<void(const std::string&)>& use) const {
  if (!node.IsScalar()) fail(key, "expected a plain value");
  try {
    use(node.Scalar());
  } catch (const Error& error) {
    fail_at(node, key, error.what());
  }
}

void YamlMap::read(const char* key, const std::function<void(const std::string&)>& use) const {
  use_scalar(value(key), key, use);
}

void YamlMap::read_each(const char* key, const std::function<void(const std::string&)>& use) const {
  for (const YAML::Node& item : items(key)) use_scalar(item, key, use);
}

YamlMap YamlMap::map(const char* key, std::initializer_list<std::string_view> known) const {
  return {file_, value(key), known};
}

std::vector<YamlMap> YamlMap::maps(const char* key, std::initializer_list<std::string_view> known) const {
  std::vector<YamlMap> maps;
  for (const YAML::Node& item : items(key)) maps.emplace_back(file_, item, known);
  return maps;
}

int YamlMap::integer(const char* key, int low, int high) const {
  int result = 0;
  read(key, [&](const std::string& text) { result = parse_integer(text, low, high); });
  return result;
}

std::vector<int> YamlMap::integers(const char* key, int low, int high) const {
  std::vector<int> result;
  read_each(key, [&](const std::string& text) { result.push_back(parse_integer(text, low, high)); });
  return result;
}

}  // namespace chord
