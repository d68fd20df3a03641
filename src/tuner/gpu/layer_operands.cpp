#include "gpu/layer_operands.hpp"

#include <algorithm>
#include <numeric>
#include <random>

#include "gpu/kernels.hpp"
#include "launch/device.hpp"
#include "launch/workspace.hpp"

namespace chord {
namespace {

DeviceBuffer reference_step(const DeviceWeights& weights, const DeviceBuffer& x, const Plan& plan) {
  if (!weights.recipe().has_fp8_rows()) return reference_output(weights, x, plan);
  const DeviceBuffer rounded(x.bytes());
  check_cuda(cudaMemcpy(rounded.data(), x.data(), x.bytes(), cudaMemcpyDeviceToDevice), "copying the rows");
  round_through_fp8(rounded.data<Bits16>(), static_cast<int>(plan.input_rows()), weights.packed().k);
  return reference_output(weights, rounded, plan);
}

}  // namespace

LayerRouting::LayerRouting(Routing routing, int total_experts) : host(std::move(routing)) {
  std::vector<int> chosen = host.expert_of_route;
  if (total_experts > host.experts) {
    std::vector<int> map(total_experts, -1);
    std::iota(map.end() - host.experts, map.end(), 0);
    expert_map = DeviceBuffer(map);
    for (int& id : chosen) id = id < 0 ? 0 : id + total_experts - host.experts;
  }
  ids = DeviceBuffer(chosen);
  std::vector<float> values(chosen.size());
  std::minstd_rand random;
  for (float& value : values) value = static_cast<float>(100 + random() % 900) / 3000;
  weights = DeviceBuffer(values);
}

Plan LayerRouting::plan(bool down) const {
  return make_plan(host, Encoding::kSortedIds, {.input_per_route = down});
}

LayerOperands::LayerOperands(const LayerShape& shape, const Recipe& recipe, WeightCache& cache, int tokens,
                             int top_k)
    : gate_up(cache.get(shape.experts, (recipe.gated ? 2 : 1) * shape.width, shape.hidden, recipe)),
      down(cache.get(shape.experts, shape.hidden, shape.width, recipe.bare())),
      x(sizeof(Bits16) * tokens * shape.hidden),
      out(x.bytes()) {
  size_t bytes = 0;
  check(chord_layer_workspace_bytes(&down->packed(), tokens, top_k, &bytes));
  workspace = DeviceBuffer(bytes);
  fill_activations(x.data<Bits16>(), x.bytes() / sizeof(Bits16), 7, recipe.coding().type);
}

LayerCall LayerOperands::call(int tokens, int top_k, const DeviceBuffer& expert_map) const {
  chord_layer_args args{};
  args.size = sizeof(args);
  args.x = x.data();
  args.out = out.data();
  args.tokens = tokens;
  args.top_k = top_k;
  args.expert_map = expert_map.data<int32_t>();
  args.global_experts = static_cast<int32_t>(expert_map.bytes() / sizeof(int32_t));
  return {args, gate_up->packed(), down->packed(), context_of(timed_options(nullptr), workspace)};
}

LayerCall LayerOperands::call(const LayerRouting& routing) const {
  LayerCall layer = call(routing.tokens(), routing.host.top_k, routing.expert_map);
  layer.topk_ids = routing.ids.data<int32_t>();
  layer.topk_weights = routing.weights.data<float>();
  return layer;
}

void launch_layer(const LayerCall& call) {
  check(chord_run_layer(&call.gate_up, &call.down, &call, &call.context));
}

void LayerOperands::poison() {
  out.fill(kPoisonByte);
  const size_t counters = WorkspaceLayout(current_device().target.sms, 1).partials_offset;
  check_cuda(cudaMemset(workspace.data<uint8_t>() + counters, kPoisonByte, workspace.bytes() - counters),
             "poisoning the workspace");
}

GpuCheck LayerOperands::gpu_check(const LayerRouting& routing, float times) const {
  const int hidden = down->columns();
  const DeviceBuffer rows =
      reference_step(*down, reference_step(*gate_up, x, routing.plan(false)), routing.plan(true));
  Tolerance tolerance = Tolerance::of_layer(down->recipe());
  tolerance.slack *= times;
  const DeviceBuffer experts(routing.host.expert_of_route);
  DeviceBuffer sums(sizeof(Bits16) * routing.tokens() * hidden);
  run_reference_sum(rows.data<Bits16>(), experts.data<int>(), routing.weights.data<float>(), routing.tokens(),
                    routing.host.top_k, hidden, tolerance.type, sums.data<Bits16>());
  check_cuda(cudaDeviceSynchronize(), "running the reference");
  return {std::move(sums), std::vector<int>(routing.tokens(), 0), hidden, tolerance};
}

LayerCpuCheck::LayerCpuCheck(const LayerOperands& layer, const LayerRouting& routing, int most_tokens) {
  const size_t hidden = layer.down->columns();
  const int top_k = routing.host.top_k;
  rows_.assign(std::min(most_tokens, routing.tokens()), std::vector<float>(hidden));
  const std::vector<float> weights = routing.weights.download<float>();
  for (size_t route = 0; route < rows_.size() * top_k; ++route) {
    const int expert = routing.host.expert_of_route[route];
    if (expert < 0) continue;
    const size_t token = route / top_k;
    const std::vector<Bits16> term =
        reference_route(layer.gate_up->download(expert), layer.down->download(expert),
                        layer.x.download<Bits16>(token * hidden, hidden));
    for (size_t i = 0; i < hidden; ++i)
      rows_[token][i] += weights[route] * from_bits(term[i], layer.down->recipe().coding().type);
  }
}

std::string LayerCpuCheck::fault(const LayerOperands& layer) const {
  for (size_t token = 0; token < rows_.size(); ++token) {
    const size_t hidden = rows_[token].size();
    const float error = row_error(layer.out.download<Bits16>(token * hidden, hidden), rows_[token],
                                  Tolerance::of_layer(layer.down->recipe()));
    if (!(error <= 1))
      return fmt::format("token {} is off the CPU reference by {:.3g} times the tolerance", token, error);
  }
  return "";
}

}  // namespace chord
