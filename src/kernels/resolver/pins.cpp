#include "resolver/pins.hpp"

#include <algorithm>
#include <tuple>

#include "base/error.hpp"

namespace chord {
namespace {

int pin_or(int pin, int value) { return pin != 0 ? pin : value; }

Schedule pinned_on(const Variant& variant, const Pins& pins, Schedule s, const Problem& problem, int arch) {
  s.math = variant.math;
  s.block_n = pin_or(pins.block_n, variant.block_n);
  s.ctas_per_sm = pin_or(pins.ctas_per_sm, variant.ctas_per_sm);
  s.block_m = pin_or(pins.block_m, std::min(s.block_m, variant.max_block_m));
  s.stages = pin_or(pins.stages, s.stages);
  if (variant_of(s, problem.format) == nullptr) return s;
  if (pins.stages == 0) s.stages = std::min(s.stages, deepest_stages(s, problem, arch));
  while (pins.block_m == 0 && s.block_m > kRowGroup && deepest_stages(s, problem, arch) < s.stages)
    s.block_m -= kRowGroup;
  return s;
}

}  // namespace

Schedule apply_pins(const Pins& pins, const Schedule& wanted, const Problem& problem, int arch,
                    bool keep_math) {
  std::array variants = kVariants;
  std::ranges::stable_sort(variants, {}, [&](const Variant& v) {
    return std::tuple(v.math != wanted.math, v.block_n != pin_or(pins.block_n, wanted.block_n),
                      v.ctas_per_sm != wanted.ctas_per_sm);
  });
  for (const Variant& variant : variants) {
    if (keep_math && variant.math != wanted.math) continue;
    const Schedule schedule = pinned_on(variant, pins, wanted, problem, arch);
    if (!obstacle(schedule, problem, arch)) return schedule;
  }
  const Schedule closest = pinned_on(variants.front(), pins, wanted, problem, arch);
  throw Error(CHORD_INVALID_SETTING,
              fmt::format("the CHORD_W4A16_* pins give {}, which cannot run: {}", name_of(closest),
                          obstacle(closest, problem, arch).value_or("")));
}

}  // namespace chord
