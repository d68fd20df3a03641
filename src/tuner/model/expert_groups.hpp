// Which of a quantiser's settings hold for the routed experts. Layers may differ.
#pragma once

#include <vector>

#include "resolver/json_fields.hpp"

namespace chord {

// Each refuses a config that quantises no layer's experts.

/// Of compressed-tensors. As in vLLM, a layer belongs to the first group that targets its name, or else its
/// class.
std::vector<Json> groups_of_experts(const Json& quantisation, const Json& model);

/// Of GPTQ and AutoRound: the general settings, changed by the first entry of "dynamic" or "extra_config"
/// that names a layer. Changed ones keep that key.
std::vector<Json> settings_of_experts(const Json& quantisation, const Json& model);

}  // namespace chord
