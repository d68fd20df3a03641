// The launch that makes FP8 rows, alone or as a step of a layer.
#pragma once

#include "base/cuda_launch.hpp"
#include "launch/launch_policy.hpp"

namespace chord {

inline void launch_quantize(QuantizeParams params, bool reorders, int sms, chord_stream stream,
                            bool starts_early) {
  launch_kernel({quantize_rows_entry(params.group_scales != nullptr, reorders),
                 quantize_blocks(params.rows, sms), QuantizeParams::kThreads, 0, stream, starts_early},
                &params);
}

}  // namespace chord
