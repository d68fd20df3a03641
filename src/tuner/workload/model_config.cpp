#include "workload/model_config.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.hpp"
#include "workload/model_activation.hpp"
#include "workload/model_format.hpp"

namespace chord {
namespace {

namespace fs = std::filesystem;
using Keys = std::initializer_list<const char*>;

/// Python writes Infinity and NaN, which JSON lacks. No size is one of those, so they become null.
std::string without_python_floats(std::string_view text) {
  std::string result;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const std::string_view rest = text.substr(i);
    const Keys words{"-Infinity", "Infinity", "NaN"};
    const auto* word = std::ranges::find_if(words, [&](const char* w) { return rest.starts_with(w); });
    if (!in_string && word != words.end()) {
      result += "null";
      i += std::string_view(*word).size() - 1;
      continue;
    }
    if (text[i] == '"') in_string = !in_string;
    result += text[i];
    if (text[i] == '\\' && i + 1 < text.size()) result += text[++i];
  }
  return result;
}

Json read_config(const fs::path& file) {
  const std::string text = read_file(file, 64 * kMebibyte);
  try {
    return parse_json(without_python_floats(text));
  } catch (const std::exception& error) {
    refuse("{}: {}", file.string(), error.what());
  }
}

/// Families name the same thing differently. The first key that is present counts.
const char* first_key(const Json& object, Keys keys) {
  const auto* key = std::ranges::find_if(keys, [&](const char* k) { return has(object, k); });
  return key == keys.end() ? nullptr : *key;
}

/// Some configs repeat a size for each layer.
int size_of(const Json& model, Keys keys, int most) {
  const char* key = first_key(model, keys);
  if (key == nullptr) refuse("it has no {}: is this a Mixture-of-Experts model?", fmt::join(keys, " or "));
  const Json& value = model[key];
  if (!value.is_array() || value.empty()) return static_cast<int>(integer_field(model, key, 1, most));
  if (std::count(value.begin(), value.end(), value.front()) != std::ssize(value))
    refuse("\"{}\" differs between layers: write a profile for each shape", key);
  return static_cast<int>(integer_field({{key, value.front()}}, key, 1, most));
}

/// One number, or one for each layer.
bool may_be_a_size(const Json& value) {
  return std::any_of(value.begin(), value.end(), [](const Json& v) { return v.is_number() && v > 1; });
}

/// A size of the dense layers stands for the experts' only if no other key may give theirs.
int expert_size(const Json& model, Keys own, const char* dense, Keys telltales, int most) {
  if (first_key(model, own) != nullptr) return size_of(model, own, most);
  for (const auto& [key, value] : model.items()) {
    const auto holds = [&, &name = key](const char* part) { return name.find(part) != std::string::npos; };
    if (may_be_a_size(value) && (holds("moe") || holds("expert")) && !holds("share") &&
        std::ranges::any_of(telltales, holds))
      refuse("chord does not know whether \"{}\" replaces \"{}\" in the experts: write a profile", key,
             dense);
  }
  return size_of(model, {dense}, most);
}

void read_shapes(const Json& model, const Sharding& sharding, Profile& p) {
  const int experts =
      size_of(model, {"n_routed_experts", "num_experts", "num_local_experts", "moe_num_experts"},
              64 * CHORD_MAX_EXPERTS);
  p.experts = experts + sharding.redundant_experts;
  p.top_k = size_of(model,
                    {"num_experts_per_tok", "num_experts_per_token", "top_k_experts", "experts_per_token",
                     "moe_topk", "moe_top_k", "moe_k"},
                    experts);
  if (p.top_k > CHORD_MAX_TOP_K)
    refuse("its top_k is {}, but chord serves up to {}", p.top_k, CHORD_MAX_TOP_K);
  p.expert_width =
      expert_size(model, {"moe_intermediate_size", "expert_intermediate_size", "expert_ffn_hidden_size"},
                  "intermediate_size", {"inter", "ffn", "width", "dim"}, CHORD_MAX_DIMENSION / 2);
  p.hidden_size = expert_size(model, {"routed_expert_hidden_size", "moe_latent_size"}, "hidden_size",
                              {"latent"}, CHORD_MAX_DIMENSION);
  p.ep = sharding.ep;
  p.tp = sharding.tp;

  // Kimi K3 pads a narrow shard.
  const std::string family = text_or(model, "model_type", "");
  if (p.tp > 1 && (family.starts_with("kimi_k3") || family == "kimi_linear") &&
      has(model, "routed_expert_hidden_size")) {
    const int least = integer_or(model, "min_moe_intermediate_per_partition", 0, CHORD_MAX_DIMENSION, 256);
    p.expert_width = std::max(p.expert_width, p.tp * least);
  }
}

ExpertFormat read_format(const Json& root, const Json& model, const Json& side_file) {
  ExpertFormat format{.notes = {"it names no quantisation, so chord takes only its shapes from it"}};
  const Keys keys{"quantization_config", "compression_config"};
  if (const Json& holder = first_key(model, keys) != nullptr ? model : root;
      first_key(holder, keys) != nullptr) {
    const Json& quantisation = holder[first_key(holder, keys)];
    const bool points_aside = text_or(quantisation, "quant_method", "") == "modelopt" && !side_file.is_null();
    format = expert_format(points_aside ? side_file : quantisation, model);
  } else if (!side_file.is_null()) {
    format = expert_format(side_file, model);
  }
  for (const Json* part : {&model, &root}) {
    if (const char* key = first_key(*part, {"dtype", "torch_dtype"})) {
      if ((*part)[key] == "float16") format = with_activations(format, "FP16");
      break;
    }
  }
  return format;
}

}  // namespace

std::vector<std::string> read_model_config(const fs::path& path, const Sharding& sharding, Profile& p) {
  const fs::path file = fs::is_directory(path) ? path / "config.json" : path;
  const fs::path side = file.parent_path() / "hf_quant_config.json";
  const Json root = read_config(file);
  const Json side_file = fs::exists(side) ? read_config(side) : Json();
  try {
    const char* part = first_key(root, {"text_config", "llm_config", "language_config"});
    const Json& model = part != nullptr ? root[part] : root;
    ExpertFormat format = read_format(root, model, side_file);
    read_shapes(model, sharding, p);
    read_activation(model, p);
    while (format.may_halve && format.group > packed::kGroupK && sharding_fault(p, format.group))
      format.group /= 2;
    if (const auto fault = sharding_fault(p, format.group)) refuse("{}: {}", fault->key, fault->reason);
    p.format = format.number;
    set_format(p, "", "", format.group);
    return format.notes;
  } catch (const std::exception& error) {
    refuse("{}: {}", file.string(), error.what());
  }
}

}  // namespace chord
