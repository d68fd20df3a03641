#include "profile/yaml_map.hpp"

#include <fmt/ranges.h>
#include <yaml-cpp/emitfromevents.h>

#include <algorithm>
#include <charconv>
#include <set>
#include <sstream>
#include <utility>

#include "base/error.hpp"
#include "resolver/json_fields.hpp"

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

/// yaml-cpp knows no CR alone. The zeros are those of UTF-16.
std::string with_line_feeds(std::string text) {
  for (size_t at = text.find('\r'); at != std::string::npos; at = text.find('\r', at + 1)) {
    const size_t next = text.find_first_not_of('\0', at + 1);
    if (next == std::string::npos || text[next] != '\n') text[at] = '\n';
  }
  return text;
}

/// At a stray comma, yaml-cpp starts one empty document after another, for ever.
class StallDetector : public YAML::EmitFromEvents {
 public:
  using EmitFromEvents::EmitFromEvents;

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (std::exchange(position_, mark.pos) == mark.pos)
      throw YAML::ParserException(mark, "a stray comma or bracket");
  }

 private:
  int position_ = -1;
};

}  // namespace

YAML::Node load_yaml(const std::filesystem::path& path) {
  const std::string text = with_line_feeds(read_file(path, kMebibyte));
  try {
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    YAML::Emitter unused;
    for (StallDetector detector(unused); parser.HandleNextDocument(detector);) continue;

    std::vector<YAML::Node> documents = YAML::LoadAll(text);
    std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
    if (documents.empty()) refuse("{}: is empty or all comments", path.string());
    if (documents.size() != 1) refuse("{}: holds {} profiles, not one", path.string(), documents.size());
    return documents.front();
  } catch (const YAML::Exception& error) {
    if (error.msg == YAML::ErrorMsg::BAD_FILE) refuse("{}: the YAML is nested too deep", path.string());
    refuse("{}:{}: not valid YAML: {} (look for tabs, non-breaking spaces and unclosed brackets)",
           path.string(), error.mark.line + 1, error.msg);
  }
}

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
