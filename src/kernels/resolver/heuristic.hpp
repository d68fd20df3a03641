// The schedule of a problem that no table covers.
#pragma once

#include "resolver/entry.hpp"

namespace chord {

/// Of the H100 and H200, on which the limits were fitted. It stands in where a card's count is not known.
constexpr int kUsualSms = 132;

/// The instruction family that suits every size. Batch-invariant mode uses no other.
constexpr chord_math main_math(int arch) {
  return runs_on(CHORD_MATH_WGMMA, arch) ? CHORD_MATH_WGMMA : CHORD_MATH_MMA;
}

/// With so few steps in K, a CTA should take several panels at once and keep their activations.
constexpr bool has_short_k(const Problem& problem) { return problem.k <= 4 * packed::kStepK; }

/// The deepest ring that keeps a short K's activations in place, if there is one; or else the deepest.
int preferred_stages(const Schedule& schedule, const Problem& problem, int arch);

/// Evicting weights first saves a short call about 3 us of write-backs, but slows a long stream by up to 5%.
bool prefers_evict_first(const Problem& problem, int64_t rows);

Schedule heuristic_schedule(const Problem& problem, int64_t rows, int arch, int sms);

}  // namespace chord
