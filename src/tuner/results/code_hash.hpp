// What code a measurement timed.
#pragma once

#include <string>

#include "resolver/table.hpp"

namespace chord {

/// Covers the instructions of the format's GEMM kernels, and what the host decides for their launches. For
/// the layer it covers the sort and the sum too. It depends on the CUDA toolkit, but not on the machine.
std::string code_hash(int arch, int format, bool is_layer);

/// Of both ways to run a block.
std::string block_code_hash(int arch, int format);

/// Whether a measured entry timed other code than this build has. Without code for `arch`, none is stale.
bool is_stale(const TableEntry& entry, int arch);
bool is_stale(const TableBlock& block, int arch);

}  // namespace chord
