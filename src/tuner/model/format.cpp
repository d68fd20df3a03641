#include "model/format.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "model/expert_groups.hpp"
#include "served/kernel_sets.hpp"
#include "served/models.hpp"

namespace chord {
namespace {

bool is(const Json& object, const char* key, const Json& value) {
  return object.contains(key) && object[key] == value;
}

/// "" if it is absent.
std::string upper_text(const Json& object, const char* key) {
  std::string text = text_or(object, key, "");
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::toupper(c); });
  return text;
}

/// The library says whether it knows such experts.
ExpertFormat checked(const std::string& weights, chord_model model = {}) {
  model.size = sizeof(model);
  model.weights = weights.c_str();
  ExpertFormat format{known_format(model), model.group_size};
  if (format.group == 0) format.group = kFormats.at(format.number).group_sizes[0];
  return format;
}

ExpertFormat in_fp8_if_built(ExpertFormat format) {
  const int in_fp8 = find_format(kFormats.at(format.number).weights, "fp8");
  if (in_fp8 >= 0 && has_kernels(in_fp8)) format.number = in_fp8;
  return format;
}

/// Such as "INT4".
std::string type_name(const char* kind, const Json& object, const char* bits_key) {
  return fmt::format("{}{}", kind, integer_field(object, bits_key, 1, 64));
}

int group_of(const Json& weights) {
  const int group = integer_or(weights, "group_size", -1, CHORD_MAX_DIMENSION, -1);
  return group == 0 ? -1 : group;
}

ExpertFormat integers(const Json& weights, const char* bits_key, bool symmetric, bool act_order,
                      const std::string& activations = "bf16") {
  chord_model model{};
  model.activations = activations.c_str();
  model.zero_points = symmetric ? 0 : 1;
  model.group_size = group_of(weights);
  model.act_order = act_order ? 1 : 0;
  return checked(type_name("INT", weights, bits_key), model);
}

ExpertFormat of_group(const Json& group) {
  const Json& weights = field(group, "weights");
  if (is(weights, "type", "float")) {
    if (!is(weights, "num_bits", 4)) return checked(type_name("FP", weights, "num_bits"));
    // Hopper has no FP4 instructions, so engines ignore a wish for FP4 activations.
    chord_model model{};
    model.group_size = group_of(weights);
    const ExpertFormat format = checked(model.group_size == 16 ? "NVFP4" : "MXFP4", model);
    const Json inputs = group.value("input_activations", Json());
    return is(inputs, "type", "float") && is(inputs, "num_bits", 8) ? in_fp8_if_built(format) : format;
  }
  const bool act_order =
      is(weights, "actorder", "group") || is(weights, "actorder", "dynamic") || is(weights, "actorder", true);
  std::string activations = "bf16";
  if (has(group, "input_activations")) {
    const Json& inputs = group["input_activations"];
    activations = (is(inputs, "type", "float") ? "FP" : "INT") +
                  std::to_string(integer_or(inputs, "num_bits", 1, 64, 8));
  }
  return integers(weights, "num_bits", !is(weights, "symmetric", false), act_order, activations);
}

/// Layers may differ. The engine gives chord those that it can serve.
ExpertFormat first_served(const std::vector<Json>& kinds, ExpertFormat (*read)(const Json&)) {
  std::optional<ExpertFormat> served;
  std::set<std::string> others;
  for (const Json& settings : kinds) {
    try {
      const ExpertFormat format = read(settings);
      served = served.value_or(format);
      if (format.number != served->number)
        others.insert(fmt::format("its experts are {}, which needs a profile of its own",
                                  kFormats.at(format.number).name));
    } catch (const Error& error) {
      others.insert(error.what());
    }
  }
  if (!served) refuse("{}", *others.begin());
  for (const std::string& other : others) served->notes.push_back("in some layers, " + other);
  return *served;
}

ExpertFormat of_gptq(const Json& settings) {
  ExpertFormat format =
      integers(settings, "bits", !is(settings, "sym", false), is(settings, "desc_act", true));
  format.may_halve = !has(settings, "dynamic");  // the method that halves reads only the general settings
  return format;
}

/// AutoAWQ's own files have other names for two keys.
ExpertFormat of_awq(Json quantisation) {
  if (!has(quantisation, "group_size"))
    quantisation["group_size"] = quantisation.value("q_group_size", Json());
  const char* bits = has(quantisation, "w_bit") ? "w_bit" : "bits";
  ExpertFormat format = integers(quantisation, bits, is(quantisation, "zero_point", false), false);
  format.may_halve = true;
  return format;
}

ExpertFormat of_auto_round(const Json& quantisation) {
  const std::string type = upper_text(quantisation, "data_type");
  if (type.starts_with("MX_FP")) return checked(type_name("MXFP", quantisation, "bits"));
  if (type.starts_with("NV_FP")) return checked("NVFP4");
  if (!type.empty() && !type.starts_with("INT")) return checked(type);
  return of_gptq(quantisation);
}

std::string name_in_modelopt(const Json& quantisation) {
  const Json& settings = has(quantisation, "quantization") ? quantisation["quantization"] : quantisation;
  if (has(settings, "quantized_layers")) {
    for (const auto& [name, layer] : settings["quantized_layers"].items()) {
      if (name.find(".experts") != std::string::npos) return upper_text(layer, "quant_algo");
    }
  }
  return has(settings, "quant_algo") ? upper_text(settings, "quant_algo") : "in a format of ModelOpt's";
}

/// DeepSeek V4 calls itself FP8 after its dense layers, and has FP4 experts unless it says otherwise.
std::string name_under_fp8(const Json& quantisation, const Json& model) {
  if (has(quantisation, "moe_quant_algo")) return upper_text(quantisation, "moe_quant_algo");
  const std::string type =
      upper_text(has(quantisation, "expert_dtype") ? quantisation : model, "expert_dtype");
  const bool is_v4 = upper_text(model, "model_type").starts_with("DEEPSEEK_V4");
  return type == "FP4" || (type.empty() && is_v4) ? "MXFP4" : "FP8";
}

/// vLLM gives FP8 activations to DeepSeek V4's MXFP4 experts, but not to others'.
ExpertFormat of_fp8(const Json& quantisation, const Json& model) {
  for (const char* key : {"store_dtype", "expert_dtype", "routed_experts_quant_method"}) {
    if (upper_text(quantisation, key) == "MXFP4") return checked("MXFP4");
  }
  return in_fp8_if_built(checked(name_under_fp8(quantisation, model)));
}

}  // namespace

ExpertFormat with_activations(ExpertFormat format, const char* activations) {
  chord_model model{};
  model.activations = activations;
  model.group_size = format.group;
  format.number = checked(kFormats.at(format.number).weights, model).number;
  return format;
}

bool has(const Json& object, const char* key) { return object.contains(key) && !object[key].is_null(); }

std::string text_or(const Json& object, const char* key, const std::string& otherwise) {
  return has(object, key) ? text_field(object, key) : otherwise;
}

int integer_or(const Json& object, const char* key, int low, int high, int otherwise) {
  return has(object, key) ? static_cast<int>(integer_field(object, key, low, high)) : otherwise;
}

ExpertFormat expert_format(const Json& quantisation, const Json& model) {
  std::string method = upper_text(quantisation, "quant_method");
  std::ranges::replace(method, '_', '-');
  if (method == "COMPRESSED-TENSORS") return first_served(groups_of_experts(quantisation, model), of_group);
  if (method == "GPTQ") return first_served(settings_of_experts(quantisation, model), of_gptq);
  if (method == "AUTO-ROUND") return first_served(settings_of_experts(quantisation, model), of_auto_round);
  if (method == "AWQ") return of_awq(quantisation);
  if (method.starts_with("MODELOPT") || has(quantisation, "quantization") ||
      has(quantisation, "quant_algo")) {
    const std::string name = name_in_modelopt(quantisation);
    return checked(name == "W4A16_NVFP4" ? "NVFP4" : name);
  }
  if (method == "W4AFP8") {
    const Json weights{{"bits", 4}, {"group_size", quantisation.value("group_size", Json(128))}};
    return integers(weights, "bits", true, false, "fp8");
  }
  if (method == "FP8") return of_fp8(quantisation, model);
  if (method.ends_with("MXFP4")) return checked("MXFP4");
  refuse("its quant_method is {}, which chord does not know", field(quantisation, "quant_method").dump());
}

}  // namespace chord
