// Schedules: their names, and which of them can run.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/architectures.hpp"
#include "device/pipeline/variants.hpp"
#include "resolver/problem.hpp"

inline bool operator==(const chord_schedule& a, const chord_schedule& b) {
  return a.math == b.math && a.block_m == b.block_m && a.block_n == b.block_n && a.stages == b.stages &&
         a.ctas_per_sm == b.ctas_per_sm && a.panels_per_item == b.panels_per_item &&
         a.stream_k == b.stream_k && a.evict_first == b.evict_first;
}

namespace chord {

using Schedule = chord_schedule;

constexpr int kMaxPanelsPerItem = 64;

const char* name_of(chord_math math);

/// As in "wgmma-m184-n256-s3-c1-p1-k0-e1".
std::string name_of(const Schedule& schedule);

/// Throws Unknown for any other text.
Schedule parse_schedule(std::string_view name);

constexpr bool runs_on(chord_math math, int arch) {
  return math == CHORD_MATH_MMA || architecture(arch).has_wgmma;
}

constexpr bool runs_on(const Variant& variant, int format, int arch) {
  return runs_on(variant.math, arch) && is_compiled(variant, format);
}

/// Whether the format has any kernel for this architecture.
bool format_runs_on(int format, int arch);

/// Throws CHORD_UNSUPPORTED_DEVICE if it has none.
void check_format_runs_on(int format, int arch);

/// The compiled kernel that serves a schedule's math, block_n and CTAs per SM, or null.
const Variant* variant_of(const Schedule& schedule, int format);

/// The most stages that fit in shared memory. The schedule must have a variant.
int deepest_stages(const Schedule& schedule, const Problem& problem, int arch);

/// Why the schedule cannot run, or nothing if it can.
std::optional<std::string> obstacle(const Schedule& schedule, const Problem& problem, int arch);

/// The schedule itself if it can run, or else the closest that can.
Schedule nearest_runnable(Schedule schedule, const Problem& problem, int arch);

}  // namespace chord
