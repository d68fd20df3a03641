// The launcher of the kernel behind chord_map_rows().
#pragma once

#include "chord/chord.h"

namespace chord {

void launch_map_rows(const chord_row_args& map, int sms, chord_stream stream);

}  // namespace chord
