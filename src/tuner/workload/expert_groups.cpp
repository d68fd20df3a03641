#include "workload/expert_groups.hpp"

#include <algorithm>
#include <bitset>
#include <regex>

#include "base/error.hpp"
#include "workload/model_format.hpp"

namespace chord {
namespace {

constexpr int kMostLayers = 128;            // that are told apart
constexpr size_t kMostPatternBytes = 2000;  // std::regex recurses on its pattern

using Layers = std::bitset<kMostLayers>;

/// A config does not name its modules, so these are the spellings of the families that vLLM has.
bool matches_an_expert(const std::regex& pattern, int layer) {
  for (const char* root : {"model", "language_model.model", "model.language_model", "backbone"}) {
    for (const char* block : {"mlp.", "block_sparse_moe.", "mixer.", "ffn.", "feed_forward.", "moe.", ""}) {
      for (const char* projection : {"down_proj", "w2"}) {
        const std::string name = fmt::format("{}.layers.{}.{}experts.0.{}", root, layer, block, projection);
        if (std::regex_search(name, pattern, std::regex_constants::match_continuous)) return true;
      }
    }
  }
  return false;
}

Layers layers_named_by(const std::string& target, int layers) {
  Layers named;
  if (!target.starts_with("re:")) {
    if (target.find(".experts") == std::string::npos) return named;
    const size_t at = target.find("layers.");
    if (at == std::string::npos) return named.set();
    const long layer = std::strtol(&target[at + 7], nullptr, 10);
    return layer >= 0 && layer < kMostLayers ? named.set(layer) : named;
  }
  try {
    if (target.size() > kMostPatternBytes) throw std::regex_error(std::regex_constants::error_complexity);
    const std::regex pattern(target.substr(3));
    for (int layer = 0; layer < layers; ++layer) named[layer] = matches_an_expert(pattern, layer);
  } catch (const std::regex_error&) {
    refuse("chord cannot tell whether the pattern '{:.80}' names the experts", target);
  }
  return named;
}

bool targets_their_class(const Json& group) {
  if (!has(group, "targets")) return true;
  return std::ranges::any_of(group["targets"], [](const Json& target) {
    return target == "Linear" || target == "RoutedExperts" || target == "FusedMoE";
  });
}

}  // namespace

std::vector<const Json*> groups_of_experts(const Json& quantisation, const Json& model) {
  const auto count = [&](const char* key, int absent) {
    return std::min(integer_or(model, key, 0, INT32_MAX, absent), kMostLayers);
  };
  const int layers = std::max(count("num_hidden_layers", kMostLayers), 1);
  Layers open;
  for (int layer = std::min(count("first_k_dense_replace", 0), layers - 1); layer < layers; ++layer)
    open.set(layer);
  for (const Json& ignored : has(quantisation, "ignore") ? quantisation["ignore"] : Json::array()) {
    const std::string target = ignored;
    if (target.find("experts") != std::string::npos) open &= ~layers_named_by(target, layers);
  }
  if (open.none()) refuse("its \"ignore\" leaves the experts unquantised, but chord serves INT4");

  const Json& all = field(quantisation, "config_groups");
  std::vector<const Json*> holders;
  for (const Json& group : all) {
    const Layers before = open;
    for (const Json& target : has(group, "targets") ? group["targets"] : Json::array())
      open &= ~layers_named_by(target, layers);
    if (open != before) holders.push_back(&group);
  }
  if (const auto rest = std::find_if(all.begin(), all.end(), targets_their_class);
      open.any() && rest != all.end())
    holders.push_back(&*rest);
  if (holders.empty()) refuse("none of its config_groups has the experts among its targets");
  return holders;
}

}  // namespace chord
