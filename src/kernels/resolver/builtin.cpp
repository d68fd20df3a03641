#include "resolver/builtin.hpp"

#include <span>

#include "generated/sm100.hpp"
#include "generated/sm103.hpp"
#include "generated/sm90.hpp"

namespace chord {

std::vector<Entry> builtin_entries(int arch) {
  std::span<const BuiltinEntry> builtin;
  if (arch == 90) builtin = generated::kSm90;
  if (arch == 100) builtin = generated::kSm100;
  if (arch == 103) builtin = generated::kSm103;
  std::vector<Entry> entries;
  for (const BuiltinEntry& e : builtin) {
    entries.push_back({e.card, e.problem, e.rows_min, e.rows_max, e.schedule, e.measured});
  }
  return entries;
}

}  // namespace chord
