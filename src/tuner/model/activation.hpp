// The activation of a checkpoint's experts, as its config describes it.
#pragma once

#include "profile/profile.hpp"
#include "resolver/json_fields.hpp"

namespace chord {

/// Sets `gated`, and either `activation` or `why_no_layer`. `model` has the language model's keys.
void read_activation(const Json& model, Profile& profile);

}  // namespace chord
