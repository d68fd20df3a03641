// From the frozen structs of the C API to those that can grow.
#pragma once

#include "chord/chord.h"

namespace chord {

chord_context upgraded(const chord_options& options);

}  // namespace chord
