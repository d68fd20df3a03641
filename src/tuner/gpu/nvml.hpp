// What the driver's management library says of the current GPU.
#pragma once

#include <string>

#include "search/clocks.hpp"

namespace chord {

std::string driver_version();
Clocks read_clocks();

}  // namespace chord
