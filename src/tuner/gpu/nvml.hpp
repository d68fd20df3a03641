// What the driver's management library says of the current GPU.
#pragma once

#include <string>

#include "search/clocks.hpp"

namespace chord {

std::string driver_version();

/// Zero for what a virtual GPU does not report.
Clocks read_clocks();

}  // namespace chord
