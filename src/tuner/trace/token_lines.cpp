// JSON Lines with an object for each token and layer.
#include <algorithm>
#include <array>
#include <map>
#include <span>

#include "base/error.hpp"
#include "resolver/json_fields.hpp"
#include "trace/array.hpp"

namespace chord {
namespace {

constexpr std::array kIdKeys{"topk_ids", "expert_ids", "selected_experts", "experts"};
constexpr std::array kLayerKeys{"layer", "layer_id", "layer_idx"};

const Json* first_of(const Json& record, std::span<const char* const> keys) {
  const auto key = std::ranges::find_if(keys, [&](const char* name) { return record.contains(name); });
  return key == keys.end() ? nullptr : &record[*key];
}

std::string_view take_line(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n\xef\xbb\xbf"), text.size()));
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(line.size());
  return line;
}

}  // namespace

bool looks_like_token_lines(std::string_view text) {
  const std::string_view first = take_line(text);
  return first.starts_with('{') && take_line(text).starts_with('{') && Json::accept(first);
}

IntegerArray parse_token_lines(std::string_view text) {
  std::map<std::string, std::vector<int32_t>> layers;
  size_t top_k = 0;
  size_t tokens = 0;
  for (size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = take_line(text);
    if (line.empty()) continue;
    try {
      const Json record = parse_json(std::string(line));
      const Json* ids = first_of(record, kIdKeys);
      if (ids == nullptr || !ids->is_array() || ids->empty()) continue;  // such as a line about the run
      const Json* name = first_of(record, kLayerKeys);
      std::vector<int32_t>& layer = layers[name != nullptr ? name->dump() : ""];
      for (const Json& token : ids->front().is_array() ? *ids : Json::array({*ids})) {
        if (top_k == 0) top_k = token.size();
        if (token.empty() || token.size() != top_k)
          refuse("it has {} ids, but those before have {}", token.size(), top_k);
        for (const Json& id : token) layer.push_back(whole_number(id.get<double>()));
      }
      tokens = std::max(tokens, layer.size() / top_k);
    } catch (const std::exception& error) {
      refuse("record {}: {}", number, error.what());
    }
  }
  if (layers.empty()) refuse("no line has topk_ids: chord-convert-routing reads an engine's responses");
  if (tokens * layers.size() * top_k > kMaxArrayValues) refuse("it has more than {} values", kMaxArrayValues);

  IntegerArray array{{tokens, layers.size(), top_k}, {}, {"tokens", "layers", "top_k"}};
  for (size_t first = 0; first < tokens * top_k; first += top_k) {
    for (const auto& [name, ids] : layers) {
      for (size_t i = first; i < first + top_k; ++i) array.values.push_back(i < ids.size() ? ids[i] : -1);
    }
  }
  return array;
}

}  // namespace chord
