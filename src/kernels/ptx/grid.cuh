// Programmatic dependent launch: a grid may start before the one in front of it in the stream has ended.
#pragma once

#include "ptx/shared.cuh"

namespace chord::ptx {

/// Takes effect once every CTA has called it or ended.
CHORD_DEVICE void let_next_grid_start() { asm volatile("griddepcontrol.launch_dependents;" ::: "memory"); }

/// Returns when the grid in front has ended and its writes are visible; at once after an ordinary launch.
CHORD_DEVICE void wait_for_earlier_grid() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

}  // namespace chord::ptx
