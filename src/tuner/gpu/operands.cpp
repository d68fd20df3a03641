#include "gpu/operands.hpp"

#include "gpu/kernels.hpp"
#include "gpu/sm_hold.hpp"

namespace chord {

Operands::Operands(const DeviceWeights& device_weights, const Plan& largest, uint64_t seed)
    : weights(&device_weights),
      x(largest.input_rows() * weights->packed().k * sizeof(Bits16)),
      out(largest.output_rows() * weights->columns() * sizeof(Bits16)) {
  size_t bytes = 0;
  check(chord_workspace_bytes(largest.input_rows(), largest.top_k, &bytes));
  workspace = DeviceBuffer(bytes);
  fill_activations(x.data<Bits16>(), x.bytes() / sizeof(Bits16), seed, weights->recipe().coding().type);
  if (weights->recipe().has_fp8_rows()) {
    fp8_x = DeviceBuffer(x.bytes() / sizeof(Bits16));
    x_scale = DeviceBuffer(largest.input_rows() * sizeof(float));
  }
  if (weights->recipe().reorders_rows()) reordered_x = DeviceBuffer(fp8_x.bytes());
  update_rows();
}

void Operands::update_rows() {
  make_fp8_rows(x.data<Bits16>(), static_cast<int>(x_scale.bytes() / sizeof(float)), weights->packed().k,
                fp8_x.data<uint8_t>(), x_scale.data<float>(), reordered_x.data<uint8_t>());
}

const DeviceBuffer& Operands::rows() const {
  if (weights->recipe().reorders_rows()) return reordered_x;
  return weights->recipe().has_fp8_rows() ? fp8_x : x;
}

GemmCall Operands::gemm(const Options& options) const {
  return {weights->packed(), rows().data(), out.data(), context_of(options, workspace),
          x_scale.data<float>()};
}

Options timed_options(const chord_schedule* schedule) { return {schedule, held_sms()}; }

chord_context context_of(const Options& options, const DeviceBuffer& workspace) {
  chord_context context{};
  context.size = sizeof(context);
  context.schedule = options.schedule;
  context.sm_limit = options.sm_limit;
  context.batch_invariant = options.batch_invariant ? 1 : 0;
  context.workspace = workspace.data();
  context.workspace_bytes = workspace.bytes();
  return context;
}

void launch_schedule(const Operands& operands, const DevicePlan& plan, const chord_schedule& schedule) {
  check(plan.call(operands.gemm(timed_options(&schedule))));
}

}  // namespace chord
