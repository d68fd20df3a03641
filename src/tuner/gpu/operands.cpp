#include "gpu/operands.hpp"

#include "api/frozen.hpp"
#include "gpu/kernels.hpp"
#include "gpu/sm_hold.hpp"

namespace chord {

Operands::Operands(const DeviceWeights& device_weights, const Plan& largest, uint64_t seed)
    : weights(&device_weights),
      x(largest.input_rows() * weights->packed().k * sizeof(Bf16)),
      out(largest.output_rows() * weights->columns() * sizeof(Bf16)) {
  size_t bytes = 0;
  check(chord_workspace_bytes(largest.input_rows(), largest.top_k, &bytes));
  workspace = DeviceBuffer(bytes);
  fill_activations(x.data<Bf16>(), x.bytes() / sizeof(Bf16), seed);
}

GemmCall Operands::gemm(const chord_options& options) const {
  return {weights->packed(), x.data(), out.data(), context_of(options, workspace)};
}

chord_options timed_options(const chord_schedule* schedule) {
  chord_options options{};
  options.sm_limit = held_sms();
  options.schedule = schedule;
  return options;
}

chord_context context_of(const chord_options& options, const DeviceBuffer& workspace) {
  chord_context context = upgraded(options);
  context.workspace = workspace.data();
  context.workspace_bytes = workspace.bytes();
  return context;
}

void launch_schedule(const Operands& operands, const DevicePlan& plan, const chord_schedule& schedule) {
  check(plan.call(operands.gemm(timed_options(&schedule))));
}

}  // namespace chord
