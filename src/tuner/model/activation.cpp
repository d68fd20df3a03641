#include "model/activation.hpp"

#include "base/error.hpp"
#include "model/format.hpp"
#include "profile/activation_text.hpp"
#include "served/activation.hpp"

namespace chord {
namespace {

float number_or(const Json& model, const char* key, float otherwise) {
  if (!has(model, key)) return otherwise;
  if (!model[key].is_number()) refuse("its \"{}\" is not one number", key);
  return model[key].get<float>();
}

/// vLLM fixes some families' activations, whatever their configs say.
chord_activation gated_activation(const Json& model, const std::string& family) {
  if (family == "gpt_oss") return {CHORD_FUNCTION_SILU, 7, 0, 1.702F, 1};
  const float limit = number_or(model, "swiglu_limit", 0);
  const std::string name = text_or(model, "hidden_act", text_or(model, "hidden_activation", "silu"));
  if (family.starts_with("minimax_m3") || name == "swigluoai") {
    return {CHORD_FUNCTION_SILU, number_or(model, "swiglu_limit", 7), 0,
            number_or(model, "swiglu_alpha", 1.702F), 1};
  }
  for (const char* key : {"swiglu_alpha", "swiglu_beta", "swiglu_limits", "expert_swiglu_limit_list"}) {
    if (has(model, key)) refuse("chord does not know what \"{}\" does to its activation", key);
  }
  if (family.starts_with("gemma4") || name == "gelu_pytorch_tanh" || name == "gelu_tanh")
    return {CHORD_FUNCTION_GELU, 0, 0, 0, 0};
  if (name == "silu" || name == "swish") return {CHORD_FUNCTION_SILU, limit, 0, 0, 0};
  if (name != "situ") refuse("its activation is {}, which chord does not have", name);
  return {CHORD_FUNCTION_SITU, number_or(model, "activation_situ_beta", kUsualSitu.limit),
          number_or(model, "activation_situ_linear_beta", kUsualSitu.up_limit), 0, 0};
}

chord_activation ungated_activation(const Json& model) {
  const std::string name = text_or(model, "mlp_hidden_act", "relu2");
  if (name != "relu2") refuse("its activation is {} with no gate, which chord does not have", name);
  return {CHORD_FUNCTION_RELU2, 0, 0, 0, 0};
}

}  // namespace

void read_activation(const Json& model, Profile& p) {
  const std::string family = text_or(model, "model_type", "");
  p.gated = !has(model, "mlp_hidden_act") && !family.starts_with("nemotron");
  p.activation = {};
  p.why_no_layer.clear();
  try {
    const chord_activation activation = p.gated ? gated_activation(model, family) : ungated_activation(model);
    check_activation(activation, p.gated);
    p.activation = activation;
  } catch (const Error& error) {
    p.why_no_layer = error.what();
  }
}

}  // namespace chord
