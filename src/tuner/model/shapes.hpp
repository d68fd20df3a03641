// The sizes of a model's routed experts, from its config.
#pragma once

#include "profile/profile.hpp"
#include "resolver/json_fields.hpp"

namespace chord {

/// Sets the experts, top_k, hidden size and width. `model` is the part of the config with the language
/// model's keys. A key that may be one of those sizes is never passed over: it is refused, or named in
/// `notes`.
void read_shapes(const Json& model, Profile& profile, std::vector<std::string>& notes);

}  // namespace chord
