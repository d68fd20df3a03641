// What the host decides for a launch beyond its schedule. The hash of a table entry's code samples these.
#pragma once

#include "pipeline/params.hpp"
#include "resolver/schedule.hpp"

namespace chord {

/// Sets the parameters that follow from the schedule. The link, the routing and the output's rows must be
/// set.
void apply_schedule(GemmParams& p, const Schedule& schedule, const Problem& problem, int64_t expected_rows,
                    int arch, int sms);

/// No more than the GPU holds at once.
int quantize_blocks(int rows, int sms);

struct SortGrid {
  int blocks;
  int warp_shift;
};

SortGrid sort_grid(int routes);

}  // namespace chord
