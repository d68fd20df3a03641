// The launcher of the kernel behind chord_run_rows().
#pragma once

#include "chord/chord.h"

namespace chord {

/// `is_plain`: a copy, or the plain SiLU of rows that are not interleaved.
void launch_map_rows(const chord_row_args& map, bool is_plain, int sms, chord_stream stream);

}  // namespace chord
