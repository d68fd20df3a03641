// Times a whole layer against the same layer unfused.
#pragma once

#include <optional>

#include "bench/rounds.hpp"
#include "gpu/gpu_backend.hpp"
#include "gpu/layer_operands.hpp"

namespace chord {

struct Schedules {
  Schedule gate_up;
  Schedule down;
};

/// One of the unfused layer's other kernels, timed alone.
struct HelperResult {
  std::string name;
  double bytes = 0;  // that it must read and write
  double us = 0;
};

/// The fused layer as it would run if there were no table.
struct UntunedLayer {
  Schedules schedules{};
  Timing time;
};

struct LayerResult {
  Schedules schedules{};  // of the fused layer
  Timing fused;
  Timing unfused;
  std::vector<HelperResult> helpers;
  std::optional<UntunedLayer> untuned{};
};

/// All are replayed from a CUDA graph, in alternating rounds, and throw if their output is wrong. The
/// unfused layer is five ordinary launches: the sort, gate_up, the activation, down and the sum.
LayerResult bench_layer(GpuBackend& backend, const LayerShape& shape, const Recipe& recipe, const Draw& draw,
                        const Schedules& unfused, const std::optional<Schedule>& pinned, bool with_untuned,
                        double seconds);

}  // namespace chord
