// CHORD_TABLES, CHORD_SIMULATE and the CHORD_W4A16_* pins.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "resolver/resolver.hpp"
#include "resolver/table.hpp"

namespace chord {

/// Another card's limits, for a GPU to keep within.
struct Simulation {
  int arch;
  int sms;

  /// Gives the GPU a name of its own, so that its times are never taken for a real card's.
  void apply(std::string& name, Target& target) const;
};

struct Environment {
  std::map<int, Table> tables;  // by architecture
  Pins pins;
  std::optional<Simulation> simulation;
};

/// Throws CHORD_INVALID_SETTING with the variable's name. `lookup` is as getenv.
Environment read_environment(const std::function<const char*(const char*)>& lookup);

/// The process's, read once.
const Environment& environment();

}  // namespace chord
