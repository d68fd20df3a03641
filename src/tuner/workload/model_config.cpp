#include "workload/model_config.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "api/error.hpp"
#include "packing/layout.hpp"
#include "resolver/json_fields.hpp"

namespace chord {
namespace {

bool has(const Json& object, const char* key) { return object.contains(key) && !object[key].is_null(); }

/// Families name the same number differently. The first key that is present counts.
int first_of(const Json& object, std::initializer_list<const char*> keys, int most) {
  const auto* key = std::ranges::find_if(keys, [&](const char* k) { return has(object, k); });
  if (key == keys.end()) refuse("it has no {}: is this a Mixture-of-Experts model?", fmt::join(keys, " or "));
  return static_cast<int>(integer_field(object, *key, 1, most));
}

bool is(const Json& object, const char* key, const Json& value) {
  return object.contains(key) && object[key] == value;
}

int checked_group(const Json& weights, const char* bits_key, bool symmetric, bool act_order) {
  if (!is(weights, bits_key, 4))
    refuse("its weights have {} bits, but chord serves 4", field(weights, bits_key).dump());
  if (!symmetric) refuse("its weights have zero points, but chord serves symmetric ones");
  if (act_order) refuse("its weights use act-order, which chord does not serve");
  const Json& group = field(weights, "group_size");
  if (group != 32 && group != 64 && group != 128)
    refuse("its group_size is {}, but chord serves 32, 64 and 128", group.dump());
  return group;
}

/// The weights that share a scale.
int group_of(const Json& quantisation) {
  const std::string method = text_field(quantisation, "quant_method");
  if (method == "gptq")
    return checked_group(quantisation, "bits", !is(quantisation, "sym", false),
                         is(quantisation, "desc_act", true));
  if (method == "awq")
    return checked_group(quantisation, "bits", is(quantisation, "zero_point", false), false);
  if (method != "compressed-tensors") refuse("its quant_method is {}, but chord serves INT4", method);

  // Other groups may hold the attention's weights in another format.
  const Json& groups = field(quantisation, "config_groups");
  if (groups.empty()) refuse("its config_groups is empty");
  auto group = std::find_if(groups.begin(), groups.end(), [](const Json& g) {
    return has(g, "weights") && is(g["weights"], "num_bits", 4);
  });
  if (group == groups.end()) group = groups.begin();
  const Json& weights = field(*group, "weights");
  if (!is(weights, "type", "int"))
    refuse("its weights are of type {}, but chord serves INT4", field(weights, "type").dump());
  if (has(*group, "input_activations")) refuse("its activations are quantised, but chord serves BF16");
  const bool act_order =
      is(weights, "actorder", "group") || is(weights, "actorder", "dynamic") || is(weights, "actorder", true);
  return checked_group(weights, "num_bits", !is(weights, "symmetric", false), act_order);
}

void read(const Json& root, const Sharding& sharding, Profile& p) {
  const Json& model = has(root, "text_config") ? root["text_config"] : root;
  const int experts =
      first_of(model, {"n_routed_experts", "num_experts", "num_local_experts"}, 64 * CHORD_MAX_EXPERTS);
  p.experts = experts + sharding.redundant_experts;
  p.top_k = first_of(model, {"num_experts_per_tok"}, std::min(experts, CHORD_MAX_TOP_K));
  p.hidden_size = first_of(model, {"hidden_size"}, CHORD_MAX_DIMENSION);
  p.expert_width = first_of(model, {"moe_intermediate_size", "intermediate_size"}, CHORD_MAX_DIMENSION / 2);
  p.ep = sharding.ep;
  p.tp = sharding.tp;

  const Json& holder = has(model, "quantization_config") ? model : root;
  const int group =
      has(holder, "quantization_config") ? group_of(holder["quantization_config"]) : packed::kGroupK;
  if (const auto fault = sharding_fault(p, group)) refuse("{}: {}", fault->key, fault->reason);
}

}  // namespace

void read_model_config(const std::filesystem::path& path, const Sharding& sharding, Profile& profile) {
  const std::filesystem::path file = std::filesystem::is_directory(path) ? path / "config.json" : path;
  const std::string text = read_file(file, 64 * kMebibyte);
  try {
    read(parse_json(text), sharding, profile);
  } catch (const std::exception& error) {
    refuse("{}: {}", file.string(), error.what());
  }
}

}  // namespace chord
