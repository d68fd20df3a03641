// Latency against size, as an SVG picture.
#pragma once

#include <string>

#include "resolver/json_fields.hpp"

namespace chord {

/// One panel for each profile, layout and phase of what `chord bench --json` writes.
std::string plot_svg(const Json& results);

}  // namespace chord
