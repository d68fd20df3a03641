#include "model/expert_groups.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "model/expert_names.hpp"
#include "model/format.hpp"

namespace chord {
namespace {

Layers layers_targeted_by(const std::string& target, const Layers& among) {
  return target.starts_with("re:") ? layers_matching(target.substr(3), Module::kProjection, among)
                                   : layers_named(target, among);
}

bool targets_their_class(const Json& group) {
  if (!has(group, "targets")) return true;
  return std::ranges::any_of(group["targets"], [](const Json& target) {
    return target == "Linear" || target == "RoutedExperts" || target == "FusedMoE";
  });
}

Json part_or_empty(const Json& object, const char* key) { return has(object, key) ? object[key] : Json(); }

/// AutoRound's keys are names, or patterns that may match anywhere.
Layers layers_of_extra_config(const std::string& key, const Layers& among) {
  if (key.find("experts") == std::string::npos) return {};
  if (key.find_first_of("*+?^$()[]{}|\\") == std::string::npos) return layers_named(key, among);
  return layers_matching(key.starts_with(".*") ? key : ".*" + key, Module::kProjection, among);
}

}  // namespace

std::vector<Json> groups_of_experts(const Json& quantisation, const Json& model) {
  Layers open = moe_layers(model);
  for (const Json& ignored : part_or_empty(quantisation, "ignore")) {
    const std::string target = ignored;
    if (target.find("experts") != std::string::npos) open &= ~layers_targeted_by(target, open);
  }
  if (open.none()) refuse("its \"ignore\" leaves the experts unquantised, but chord serves INT4");

  const Json& all = field(quantisation, "config_groups");
  std::vector<Json> holders;
  for (const Json& group : all) {
    const Layers before = open;
    for (const Json& target : part_or_empty(group, "targets")) open &= ~layers_targeted_by(target, open);
    if (open != before) holders.push_back(group);
  }
  if (const auto rest = std::find_if(all.begin(), all.end(), targets_their_class);
      open.any() && rest != all.end())
    holders.push_back(*rest);
  if (holders.empty()) refuse("none of its config_groups has the experts among its targets");
  return holders;
}

std::vector<Json> settings_of_experts(const Json& quantisation, const Json& model) {
  const char* key = has(quantisation, "extra_config") ? "extra_config" : "dynamic";
  const Json rules = part_or_empty(quantisation, key);
  Json general = quantisation;
  general.erase(key);
  Layers open = moe_layers(model);
  std::vector<Json> all;
  for (const auto& [rule, changes] : rules.items()) {
    const bool excludes = rule.starts_with("-:");
    const std::string pattern = rule.substr(excludes || rule.starts_with("+:") ? 2 : 0);
    const Layers named = has(quantisation, "extra_config") ? layers_of_extra_config(rule, open)
                                                           : layers_matching(pattern, Module::kExperts, open);
    open &= ~named;
    if (named.none() || excludes) continue;
    all.emplace_back(general).update(changes);
    all.back()[key] = rule;
  }
  if (open.any()) all.insert(all.begin(), general);
  if (all.empty()) refuse("its \"{}\" leaves the experts unquantised, but chord serves INT4", key);
  return all;
}

}  // namespace chord
