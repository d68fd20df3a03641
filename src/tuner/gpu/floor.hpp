// The practical floor of a projection: the larger of its memory time and its arithmetic time.
#pragma once

#include <functional>

#include "gpu/timer.hpp"
#include "gpu/weights.hpp"
#include "workload/plan.hpp"

namespace chord {

/// The least that a projection must do.
struct Work {
  double flops = 0;
  double bytes =
      0;  // the weights of the experts that have rows, the input rows that are used, and the output
};

Work work_of(const Plan& plan, const chord_packed& weights);

/// The memory time is a plain read of as many bytes.
double floor_us(const Work& work, double tflops, const std::function<double(size_t)>& read_us);

/// With that read timed on the GPU.
double floor_us(Timer& timer, const DeviceWeights& weights, const Work& work, double tflops, double seconds);

}  // namespace chord
