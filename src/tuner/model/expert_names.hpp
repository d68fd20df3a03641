// Which layers' routed experts a config means by a module's name or pattern.
#pragma once

#include <bitset>
#include <string>

#include "resolver/json_fields.hpp"

namespace chord {

/// Later layers than these are not told apart.
using Layers = std::bitset<128>;

/// Those that may have experts. `model` is the part of the config with the language model's keys.
Layers moe_layers(const Json& model);

/// vLLM tries some patterns on the name of all of a layer's experts, and others on one of their projections.
enum class Module { kExperts, kProjection };

/// Those of `among` at whose name the pattern matches. Refuses one that it cannot read, or that takes too
/// long.
Layers layers_matching(const std::string& pattern, Module module, const Layers& among);

/// The same for a plain name.
Layers layers_named(const std::string& name, const Layers& among);

}  // namespace chord
