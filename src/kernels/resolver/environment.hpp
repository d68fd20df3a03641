// CHORD_TABLES and the CHORD_W4A16_* pins.
#pragma once

#include <functional>
#include <map>

#include "resolver/resolver.hpp"
#include "resolver/table.hpp"

namespace chord {

struct Environment {
  std::map<int, Table> tables;  // by architecture
  Pins pins;
};

/// Throws CHORD_INVALID_SETTING with the variable's name. `lookup` is as getenv.
Environment read_environment(const std::function<const char*(const char*)>& lookup);

/// The process's, read once.
const Environment& environment();

}  // namespace chord
