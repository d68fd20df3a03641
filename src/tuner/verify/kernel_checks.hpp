// Runs the schedules that a table names, and checks their outputs row by row.
#pragma once

#include <ostream>

#include "gpu/operands.hpp"
#include "resolver/entry.hpp"
#include "verify/findings.hpp"

namespace chord {

/// At small shapes, in every routing encoding, whole outputs are held against the CPU reference. At the
/// entries' own shapes, whole outputs are held against the plain GPU kernel and sampled rows against the CPU.
/// Entries of the layer run in whole layers with this activation, which are checked in the same two ways.
Findings check_kernels(const std::vector<Entry>& entries, const chord_activation& activation, int arch,
                       std::ostream& progress, const Launcher& launcher = launch_schedule);

}  // namespace chord
