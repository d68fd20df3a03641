// An activation as a profile names it.
#pragma once

#include <string>

#include "chord/chord.h"

namespace chord {

/// Kimi K3's.
constexpr chord_activation kUsualSitu{CHORD_FUNCTION_SITU, 4, 25, 0, 0};

/// As Python's are written: "gelu", or "silu(limit=7, alpha=1.702, offset=1)".
chord_activation parse_activation(const std::string& text);

/// The reverse.
std::string text_of(const chord_activation& activation);

}  // namespace chord
