// Which of a compressed-tensors config's groups hold the routed experts.
#pragma once

#include <vector>

#include "resolver/json_fields.hpp"

namespace chord {

/// As in vLLM, a layer belongs to the first group that targets its name, or else its class. Refuses a config
/// in which no group holds any layer's experts.
std::vector<const Json*> groups_of_experts(const Json& quantisation, const Json& model);

}  // namespace chord
