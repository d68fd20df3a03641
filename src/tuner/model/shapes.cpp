#include "model/shapes.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <regex>

#include "base/error.hpp"
#include "model/format.hpp"
#include "served/models.hpp"

namespace chord {
namespace {

using SizeKeys = std::vector<const char*>;

// Families name the same thing differently.
const SizeKeys kExpertsKeys{"n_routed_experts", "num_experts", "num_local_experts", "moe_num_experts"};
const SizeKeys kTopKKeys{"num_experts_per_tok",
                         "num_experts_per_token",
                         "top_k_experts",
                         "experts_per_token",
                         "moe_topk",
                         "moe_top_k",
                         "moe_k"};
const SizeKeys kWidthKeys{"moe_intermediate_size", "expert_intermediate_size", "expert_ffn_hidden_size",
                          "moe_ffn_hidden_size", "expert_hidden_dim"};
const SizeKeys kHiddenKeys{"routed_expert_hidden_size", "moe_latent_size", "moe_hidden_size"};
const SizeKeys kOtherKnown{"intermediate_size", "min_moe_intermediate_per_partition"};

bool has_any(const Json& model, const SizeKeys& keys) {
  return std::ranges::any_of(keys, [&](const char* key) { return has(model, key); });
}

/// Some configs repeat a size for each layer.
int size_at(const Json& model, const char* key, int most) {
  const Json& value = model[key];
  if (!value.is_array() || value.empty()) return static_cast<int>(integer_field(model, key, 1, most));
  if (std::count(value.begin(), value.end(), value.front()) != std::ssize(value))
    refuse("\"{}\" differs between layers: write a profile for each shape", key);
  return static_cast<int>(integer_field({{key, value.front()}}, key, 1, most));
}

int size_of(const Json& model, const SizeKeys& keys, int most) {
  const auto first = std::ranges::find_if(keys, [&](const char* key) { return has(model, key); });
  if (first == keys.end())
    refuse("it has no {}: is this a Mixture-of-Experts model?", fmt::join(keys, " or "));
  const int size = size_at(model, *first, most);
  for (const char* other : keys) {
    if (has(model, other) && size_at(model, other, most) != size)
      refuse(R"("{}" and "{}" differ, and chord does not know which the experts have: write a profile)",
             *first, other);
  }
  return size;
}

/// One number, or one for each layer.
bool may_be_a_size(const Json& value) {
  return !value.is_object() && std::any_of(value.begin(), value.end(), [](const Json& v) {
    return v.is_string() ? std::strtol(v.get_ref<const std::string&>().c_str(), nullptr, 10) > 1
                         : v.is_number() && v > 1;
  });
}

/// Whether one of `words`, which | separates, is among the key's.
bool mentions(const std::string& key, const char* words) {
  constexpr size_t kLongestKey = 200;  // std::regex recurses on its text
  return std::regex_search(in_lower_case(key.substr(0, kLongestKey)),
                           std::regex(fmt::format("(^|[^a-z])({})($|[^a-z])", words)));
}

void look_at_key(const std::string& key, const Json& value, bool has_width, std::vector<std::string>& notes) {
  constexpr const char* kOfExperts = "moe|experts?|routed|latent";
  if (value.is_object() && mentions(key, kOfExperts)) {
    for (const auto& [inner, part] : value.items())
      look_at_key(fmt::format("{}.{}", key, inner), part, has_width, notes);
  }
  if (!may_be_a_size(value) || mentions(key, "shared?")) return;
  for (const SizeKeys* known : {&kWidthKeys, &kHiddenKeys, &kOtherKnown}) {
    if (std::ranges::count(*known, key) != 0) return;
  }
  if (!mentions(key, "sizes?|dims?|dimensions?|widths?|hidden|inter|intermediate|inner|ffn?|latent|d|rank"))
    return;
  const bool of_experts = mentions(key, kOfExperts);
  if (of_experts && !mentions(key,
                              "router|routing|parallel|[etd]p|groups?|chunk|batch|block|layers?|kv|q|attn|"
                              "attention|heads?|vision|audio|mtp"))
    refuse("chord does not know whether \"{}\" is a size of the experts: write a profile", key);
  if (of_experts || (!has_width && mentions(key, "intermediate|inner|ffn?|mlp")))
    notes.push_back(fmt::format("chord does not know \"{}\", and takes it for no size of the experts", key));
}

}  // namespace

void read_shapes(const Json& model, Profile& p, std::vector<std::string>& notes) {
  p.experts = size_of(model, kExpertsKeys, 64 * CHORD_MAX_EXPERTS);
  p.top_k = size_of(model, kTopKKeys, p.experts);
  if (p.top_k > CHORD_MAX_TOP_K)
    refuse("its top_k is {}, but chord serves up to {}", p.top_k, CHORD_MAX_TOP_K);

  const bool has_width = has_any(model, kWidthKeys);
  for (const auto& [key, value] : model.items()) look_at_key(key, value, has_width, notes);
  if (!has_width && has(model, "moe_hidden_size"))
    refuse(
        "chord does not know whether \"moe_hidden_size\" is the experts' input or their width: write a "
        "profile");
  p.expert_width =
      size_of(model, has_width ? kWidthKeys : SizeKeys{"intermediate_size"}, CHORD_MAX_DIMENSION / 2);
  p.hidden_size = size_of(model, has_any(model, kHiddenKeys) ? kHiddenKeys : SizeKeys{"hidden_size"},
                          CHORD_MAX_DIMENSION);
}

}  // namespace chord
