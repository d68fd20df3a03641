// What the library keeps for each GPU.
#pragma once

#include <string>

#include "resolver/block_resolver.hpp"

namespace chord {

struct Device {
  int ordinal;
  std::string name;
  Target target;
  Resolver resolver;
  BlockResolver blocks;
};

/// Throws CHORD_UNSUPPORTED_DEVICE unless the library has kernels for this architecture.
void check_supported(const std::string& name, int arch);

/// The first call for a device reads the environment and loads the plain kernels.
const Device& current_device();

}  // namespace chord
