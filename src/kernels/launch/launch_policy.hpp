// What the host decides for a launch beyond its schedule. The hash of a table entry's code samples these.
#pragma once

#include "device/pipeline/params.hpp"
#include "device/rows/quantize_rows.hpp"
#include "resolver/schedule.hpp"

namespace chord {

/// Sets the parameters that follow from the schedule. The link, the routing and the output's rows must be
/// set.
void apply_schedule(GemmParams& p, const Schedule& schedule, const Problem& problem, int64_t expected_rows,
                    int arch, int sms);

/// No more than a Hopper GPU holds at once.
int quantize_blocks(int rows, int sms);

/// Memory would be idle while a layer's second quantiser runs, so its blocks fetch some of down's `weights`.
/// That pays where nearly every expert has rows, and so few that memory is the limit.
WarmPieces warm_pieces(const void* weights, int64_t bytes, int64_t rows_per_expert, int blocks);

struct SortGrid {
  int blocks;
  int warp_shift;
};

SortGrid sort_grid(int routes);

}  // namespace chord
