// The launch that makes FP8 rows, alone or as a step of a layer.
#pragma once

#include "chord/chord.h"
#include "rows/quantize_rows.hpp"

namespace chord {

void launch_quantize(QuantizeParams params, int sms, chord_stream stream, bool starts_early);

}  // namespace chord
