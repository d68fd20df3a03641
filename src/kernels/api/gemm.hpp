// The GEMM calls of the C API, for callers that may also lend memory.
#pragma once

#include "api/workspace.hpp"
#include "chord/chord.h"

namespace chord {

void run_gemm(const chord_gemm& gemm, const chord_indexed_routing& in, const Allocate& allocate = {});
void run_gemm(const chord_gemm& gemm, const chord_contiguous_routing& in, const Allocate& allocate = {});
void run_gemm(const chord_gemm& gemm, const chord_masked_routing& in, const Allocate& allocate = {});

}  // namespace chord
