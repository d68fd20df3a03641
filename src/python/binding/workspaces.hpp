// One workspace for each stream that Python has called on.
#pragma once

#include "chord/chord.h"

namespace chord::python {

/// Sets the workspace of a call on the current device. Call it with the GIL held.
void attach_workspace(chord_gemm& gemm);

}  // namespace chord::python
