// A table entry as the resolver needs it, and the names of cards and architectures.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "resolver/schedule.hpp"

namespace chord {

/// Generated headers hold the text as a literal; a table that was read owns it.
template <class Text>
struct BasicEntry {
  Text card;
  Problem problem;
  int64_t rows_min;  // local routed rows, both ends included
  int64_t rows_max;
  Schedule schedule;
  bool measured;
  bool from_environment = false;

  [[nodiscard]] bool covers(int64_t rows) const { return rows_min <= rows && rows <= rows_max; }
};

using Entry = BasicEntry<std::string>;
using BuiltinEntry = BasicEntry<const char*>;

/// As in "sm90".
std::string arch_name(int arch);
int parse_arch(std::string_view name);

/// As in "h200 indexed-e48-n4096-k7168, rows 1 to 8".
std::string name_of(const Entry& entry);

/// A card's name in tables: "NVIDIA H200 NVL" is "h200-nvl".
std::string card_of(std::string_view device_name);

/// Card names go into file names and headers, so they hold lower-case letters, digits and '-' alone.
void check_card(std::string_view card);

}  // namespace chord
