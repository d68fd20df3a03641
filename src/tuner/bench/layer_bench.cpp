#include "bench/layer_bench.hpp"

#include <algorithm>

#include "gpu/graph.hpp"
#include "gpu/kernels.hpp"
#include "resolver/heuristic.hpp"
#include "served/shapes.hpp"

namespace chord {
namespace {

class UnfusedLayer {
 public:
  /// It packs gate_up's checkpoint again, with no activation.
  UnfusedLayer(const LayerCall& fused, const DeviceWeights& gate_up, const Schedules& schedules)
      : layer_(fused),
        activation_(fused.gate_up.activation),
        routes_(fused.tokens * fused.top_k),
        schedules_(schedules),
        scratch_(LayerScratch(fused).bytes),
        gates_and_ups_(sizeof(Bits16) * routes_ * fused.gate_up.n) {
    chord_packed& plain = layer_.gate_up;
    plain = gate_up.recipe().bare().packed(plain.experts, plain.n, plain.k);
    check(chord_packed_size(&plain, &plain.bytes));
    plain_weights_ = DeviceBuffer(plain.bytes);
    plain.data = plain_weights_.data();
    const chord_source source = gate_up.source();
    check(chord_pack(&plain, &source, nullptr));
    scratch_.fill(kPoisonByte);
  }

  void run(cudaStream_t stream) const {
    const LayerSteps on_stream = steps(stream);
    on_stream.sort();
    on_stream.quantize_x(true, false);
    on_stream.gate_up(schedules_.gate_up, gates_and_ups_.data(), true, Link::kAlone);
    activate(stream);
    on_stream.quantize_activations(true, false);
    on_stream.down(schedules_.down, true, Link::kAlone);
    on_stream.sum(false);
  }

  /// After run(), which leaves each its input.
  std::vector<HelperResult> time_helpers(Timer& timer, const Routing& routing, double seconds) const {
    const auto local = static_cast<double>(routes_ - std::ranges::count(routing.expert_of_route, -1));
    const LayerSteps alone = steps(nullptr);
    std::vector<HelperResult> helpers{
        {"sort", sizeof(int32_t) * (static_cast<double>(routes_) + local),
         timer.sustained_us([&] { alone.sort(); }, seconds)},
        {"activation", sizeof(Bits16) * local * (layer_.gate_up.n + layer_.down.k),
         timer.sustained_us([&] { activate(nullptr); }, seconds)},
        {"sum", sizeof(Bits16) * (local + static_cast<double>(layer_.tokens)) * layer_.down.n,
         timer.sustained_us([&] { alone.sum(false); }, seconds)}};
    if (row_type(layer_.down) == RowType::kFp8) {
      constexpr double kBytes = sizeof(Bits16) + 1;  // read and written
      helpers.push_back({"quantize_x", kBytes * static_cast<double>(layer_.tokens) * layer_.down.n,
                         timer.sustained_us([&] { alone.quantize_x(true, false); }, seconds)});
      helpers.push_back({"quantize_activations", kBytes * local * layer_.down.k,
                         timer.sustained_us([&] { alone.quantize_activations(true, false); }, seconds)});
    }
    return helpers;
  }

 private:
  [[nodiscard]] LayerSteps steps(cudaStream_t stream) const {
    LayerCall layer = layer_;
    layer.context.stream = stream;
    return {layer, scratch_.data(), current_device()};
  }

  void activate(cudaStream_t stream) const {
    const LayerSteps buffers = steps(stream);
    chord_row_args map{};
    map.size = sizeof(map);
    map.x = gates_and_ups_.data();
    map.out = buffers.activations();
    map.rows = map.out_rows = routes_;
    map.width = layer_.down.k;
    map.silu_mul = has_gate(activation_) ? 1 : 0;
    map.activation = activation_;
    map.valid_rows = buffers.offsets() + layer_.down.experts;
    map.in_fp16 = row_type(layer_.down) == RowType::kFp16 ? 1 : 0;
    check(chord_run_rows(&map, stream));
  }

  LayerCall layer_;
  chord_activation activation_;
  int64_t routes_;
  Schedules schedules_;
  DeviceBuffer scratch_;
  DeviceBuffer gates_and_ups_;
  DeviceBuffer plain_weights_;
};

Schedule resolved(const chord_packed& weights, const LayerCall& call) {
  chord_resolution resolution{};
  check(chord_choose(CHORD_LAYOUT_LAYER, &weights, expected_rows(call), &call.context, &resolution));
  return resolution.schedule;
}

Schedule untuned(const chord_packed& weights, const LayerCall& call) {
  return heuristic_schedule(problem_of(CHORD_LAYOUT_LAYER, weights), expected_rows(call),
                            current_device().target.arch, current_device().target.sms);
}

Graph graph_of(LayerCall call) {
  return Graph([&](cudaStream_t stream) {
    call.context.stream = stream;
    launch_layer(call);
  });
}

}  // namespace

LayerResult bench_layer(GpuBackend& backend, const LayerShape& shape, const Recipe& recipe, const Draw& draw,
                        const Schedules& unfused, const std::optional<Schedule>& pinned, bool with_untuned,
                        double seconds) {
  LayerOperands operands(shape, recipe, backend.weights(), draw.tokens, draw.top_k);
  const LayerRouting routing(draw);
  LayerCall call = operands.call(routing);
  if (pinned) call.context.schedule = call.context.down_schedule = &*pinned;
  const UnfusedLayer baseline(call, *operands.gate_up, unfused);

  Timer& timer = backend.timer();
  const auto checked = [&](const Graph& graph, const char* name, int roundings) -> Contender {
    const GpuCheck reference = operands.gpu_check(routing, roundings);
    operands.poison();
    graph.replay();
    if (const std::string fault = reference.fault(operands.out, operands.workspace); !fault.empty())
      throw Error(CHORD_INTERNAL_ERROR, fmt::format("the {} layer failed: {}", name, fault));
    return [&](double time) { return timer.sustained_us([&] { graph.replay(); }, time); };
  };
  const Schedules heuristic{untuned(call.gate_up, call), untuned(call.down, call)};
  const Graph fused_graph = graph_of(call);
  const Graph unfused_graph([&](cudaStream_t stream) { baseline.run(stream); });
  // The unfused layer rounds the gates and the ups too.
  std::vector<Contender> contenders{checked(fused_graph, "fused", 1), checked(unfused_graph, "unfused", 2)};
  std::optional<Graph> untuned_graph;
  if (with_untuned) {
    LayerCall with_no_table = call;
    with_no_table.context.schedule = &heuristic.gate_up;
    with_no_table.context.down_schedule = &heuristic.down;
    contenders.push_back(checked(untuned_graph.emplace(graph_of(with_no_table)), "untuned", 1));
  }
  const std::vector<Timing> times = time_in_rounds(contenders, seconds);
  LayerResult result{{resolved(call.gate_up, call), resolved(call.down, call)}, times[0], times[1], {}};
  if (with_untuned) result.untuned = {heuristic, times[2]};
  result.helpers = baseline.time_helpers(timer, routing.host, seconds / 20);
  return result;
}

}  // namespace chord
