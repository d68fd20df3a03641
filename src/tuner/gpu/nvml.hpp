// What the driver's management library says of the current GPU.
#pragma once

#include <string>

#include "search/clocks.hpp"

namespace chord {

std::string driver_version();

/// All zero on a virtual GPU that does not report them.
Clocks read_clocks();

}  // namespace chord
