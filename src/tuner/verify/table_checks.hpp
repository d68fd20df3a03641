// The checks that need no GPU.
#pragma once

#include "tables/store.hpp"
#include "verify/findings.hpp"

namespace chord {

/// Tables must follow from their measurements, and headers from their tables. An entry that was measured on
/// other kernel source, or whose schedule is gone, or an estimate whose basis has changed, draws a warning.
Findings check_tables(const Store& store);

}  // namespace chord
