#include "gpu/floor.hpp"

#include <algorithm>

#include "gpu/kernels.hpp"
#include "served/weights.hpp"

namespace chord {

Work work_of(const Plan& plan, const chord_packed& weights) {
  const int n = weights.n;
  const int k = weights.k;
  const double bytes_per_weight =
      kFormats.at(weights.format).brick_bytes / double{packed::kBrickChannels * packed::kStepK};
  double rows = 0;
  double experts = 0;
  std::vector<bool> input_used(plan.input_rows());
  for (const std::vector<int>& expert_rows : plan.rows_of_experts()) {
    rows += static_cast<double>(expert_rows.size());
    experts += expert_rows.empty() ? 0 : 1;
    for (const int row : expert_rows) input_used[row / plan.top_k] = true;
  }
  const auto inputs = static_cast<double>(std::count(input_used.begin(), input_used.end(), true));
  const double weight_bytes = experts * n * k * bytes_per_weight;
  return {2 * rows * n * k,
          weight_bytes + value_bytes(row_type(weights)) * inputs * k + sizeof(Bits16) * rows * n};
}

double floor_us(const Work& work, double tflops, const std::function<double(size_t)>& read_us) {
  return std::max(read_us(static_cast<size_t>(work.bytes)), 1e-6 * work.flops / tflops);
}

double floor_us(Timer& timer, const DeviceWeights& weights, const Work& work, double tflops, double seconds) {
  return floor_us(work, tflops, [&](size_t bytes) {
    const DeviceBuffer sink(sizeof(uint32_t));
    const bool weights_suffice = bytes <= weights.packed().bytes;
    const DeviceBuffer own = weights_suffice ? DeviceBuffer() : DeviceBuffer(bytes);
    const void* memory = weights_suffice ? weights.packed().data : own.data();
    return timer.sustained_us([&] { read_memory(memory, bytes, sink.data<uint32_t>()); }, seconds);
  });
}

}  // namespace chord
