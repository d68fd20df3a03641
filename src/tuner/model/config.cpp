#include "model/config.hpp"

#include <algorithm>
#include <array>
#include <regex>

#include "base/error.hpp"
#include "model/activation.hpp"
#include "model/format.hpp"
#include "model/shapes.hpp"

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

const char* first_key(const Json& object, Keys keys) {
  const auto* key = std::ranges::find_if(keys, [&](const char* k) { return has(object, k); });
  return key == keys.end() ? nullptr : *key;
}

/// The part with the language model's keys. It inherits the family's name.
Json language_model(Json config) {
  while (const char* part =
             first_key(config, {"thinker_config", "text_config", "llm_config", "language_config"})) {
    Json inner = config[part];
    if (inner.is_object() && !has(inner, "model_type") && has(config, "model_type"))
      inner["model_type"] = config["model_type"];
    config = std::move(inner);
  }
  return config;
}

/// As vLLM's layer does. A width that the GPUs cannot share stays, to be refused.
void pad_shard(const Json& model, ExpertFormat& format, Profile& p) {
  const int width = p.expert_width;
  const std::string family = text_or(model, "model_type", "");
  if (p.tp > 1 && (family.starts_with("kimi_k3") || family == "kimi_linear") &&
      has(model, "routed_expert_hidden_size")) {
    const int least = integer_or(model, "min_moe_intermediate_per_partition", 0, CHORD_MAX_DIMENSION, 256);
    p.expert_width = std::max(p.expert_width, p.tp * least);
  }
  constexpr int kMxfp4Width = 64;
  if (std::string_view(kFormats.at(format.number).weights) == "mxfp4" && p.expert_width % p.tp == 0)
    p.expert_width = round_up(p.expert_width, p.tp * kMxfp4Width);
  if (p.expert_width != width)
    format.notes.push_back(
        fmt::format("vLLM pads each GPU's width from {:g} to {}", 1.0 * width / p.tp, p.expert_width / p.tp));

  constexpr std::array kDeepEpSizes{2048, 2560, 3072, 4096, 5120, 6144, 7168, 8192};
  if (p.ep > 1 && std::ranges::count(kDeepEpSizes, p.hidden_size) == 0) {
    format.notes.push_back(
        fmt::format("under DeepEP or NIXL, vLLM may pad a hidden size of {}: tune the profile that "
                    "CHORD_WRITE_PROFILE gives",
                    p.hidden_size));
  }
}

/// A name on the Hugging Face Hub.
void refuse_if_remote(const fs::path& path) {
  constexpr size_t kLongestName = 200;
  const std::string name = path.string();
  if (fs::exists(path) || name.size() > kLongestName || name.ends_with(".json") ||
      !std::regex_match(name, std::regex(R"(\w[\w.-]*/\w[\w.-]*)")))
    return;
  refuse(
      "{0} is no folder here, and --model needs a checkpoint's folder or its config.json. To get the config "
      "alone: "
      "hf download {0} --include '*config.json' --local-dir {0}",
      name);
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
  refuse_if_remote(path);
  const fs::path file = fs::is_directory(path) ? path / "config.json" : path;
  const fs::path side = file.parent_path() / "hf_quant_config.json";
  const Json root = read_config(file);
  const Json side_file = fs::exists(side) ? read_config(side) : Json();
  try {
    const Json model = language_model(root);
    ExpertFormat format = read_format(root, model, side_file);
    read_shapes(model, p, format.notes);
    p.experts += sharding.redundant_experts;
    p.block.reset();
    p.ep = sharding.ep;
    p.tp = sharding.tp;
    pad_shard(model, format, p);
    read_activation(model, p);
    const int stored_group = format.group;
    while (format.may_halve && format.group > packed::kGroupK && sharding_fault(p, format.group))
      format.group /= 2;
    if (format.group != stored_group)
      format.notes.push_back(
          fmt::format("vLLM cuts its groups of {} into groups of {}", stored_group, format.group));
    if (const auto fault = sharding_fault(p, format.group)) refuse("{}: {}", fault->key, fault->reason);
    p.format = format.number;
    set_format(p, "", "", format.group);
    return format.notes;
  } catch (const std::exception& error) {
    refuse("{}: {}", file.string(), error.what());
  }
}

}  // namespace chord
