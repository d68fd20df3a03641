// Which schedule a call gets, and the evidence for it.
#pragma once

#include <string>
#include <vector>

#include "resolver/resolver.hpp"
#include "resolver/table.hpp"

namespace chord {

struct NamedTable {
  std::string name;
  Table table;
};

/// A line of an explanation.
std::string labelled(const char* label, const std::string& text);

/// A field of an entry's evidence, which may be missing.
std::string shown(const Json& record, const char* key);

/// Resolves as the library does, with earlier tables laid over later ones.
std::string explain(const std::vector<NamedTable>& tables, const Target& target, const Pins& pins,
                    const Problem& problem, int64_t rows);

}  // namespace chord
