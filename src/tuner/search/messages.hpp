// The backend's arguments and results as JSON, for the worker and the journal.
#pragma once

#include <nlohmann/json.hpp>

#include "search/backend.hpp"

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(chord_schedule, math, block_m, block_n, stages, ctas_per_sm,
                                   panels_per_item, stream_k, evict_first)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(chord_activation, function, limit, up_limit, alpha, offset)

namespace chord {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Card, device, arch, sms, driver, toolkit)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Clocks, mhz, max_mhz, slowed, processes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Problem, layout, experts, n, k, format)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Draw, traffic, tokens, top_k, total_experts, local_experts, seed, counts)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Scenario, problem, down, draws, activation)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Trial, rejection, us)

}  // namespace chord
