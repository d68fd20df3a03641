// The C API's layer calls: check the arguments, resolve both schedules, launch.
#include "api/adapter.hpp"
#include "api/layer_checks.hpp"
#include "api/router.hpp"
#include "api/structs.hpp"
#include "served/shapes.hpp"

namespace chord {
namespace {

void report_workspace(const chord_packed& down, int64_t tokens, int top_k, size_t* bytes) {
  problem_of(CHORD_LAYOUT_LAYER, down);
  const int routes = checked_routes(tokens, top_k);
  check_multiple(down.n, packed::kGroupK, CHORD_MAX_DIMENSION, "hidden");
  check_multiple(down.k, packed::kGroupK, CHORD_MAX_DIMENSION / 2, "width");
  size_t& result = require(bytes, "bytes");
  result = workspace_bytes(current_device().target.sms, routes,
                           LayerScratch(tokens, routes, down.n, down.k, row_type(down)));
}

void run_layer(LayerCall layer) {
  check_shapes(layer);
  if (layer.router != nullptr) adopt_router(layer, false);
  const int routes = checked_routes(layer.tokens, layer.top_k);
  if (routes == 0) return;
  check_matrix(routes, std::max(layer.down.n, layer.down.k), "the routes' outputs");
  if (layer.adapter != nullptr) adopt_adapter(layer, routes);
  const Device& device = checked_device(layer, routes);
  const int sms = device.target.sms;

  const auto schedule_of = [&](const chord_packed& weights, const chord_schedule* given) {
    return device.resolver
        .resolve(problem_of(CHORD_LAYOUT_LAYER, weights), expected_rows(layer),
                 Options::of(layer.context, given))
        .schedule;
  };
  const Schedule first = schedule_of(layer.gate_up, layer.context.schedule);
  const Schedule second = schedule_of(layer.down, layer.context.down_schedule);

  if (layer.context.allocate != nullptr) {
    const size_t rows = LayerScratch::aligned(LayerScratch(layer).bytes);
    const size_t partials = std::max(partials_bytes(first, routes, sms), partials_bytes(second, routes, sms));
    auto* memory = static_cast<uint8_t*>(borrow(layer.context, rows + partials));
    const LayerSteps steps(layer, memory, device, memory + rows);
    layer.adapter != nullptr ? steps.run_adapted(first, second) : steps.run(first, second);
  } else {
    const auto start = reinterpret_cast<uintptr_t>(layer.context.workspace);
    const size_t offset = LayerScratch::aligned(start + WorkspaceLayout(sms, routes).bytes) - start;
    LayerSteps(layer, static_cast<uint8_t*>(layer.context.workspace) + offset, device).run(first, second);
  }
}

}  // namespace
}  // namespace chord

chord_status chord_layer_workspace_bytes(const chord_packed* down, int64_t max_tokens, int32_t top_k,
                                         size_t* bytes) {
  return chord::guarded(
      [&] { chord::report_workspace(chord::accept(down, "down"), max_tokens, top_k, bytes); });
}

chord_status chord_run_layer(const chord_packed* gate_up, const chord_packed* down,
                             const chord_layer_args* args, const chord_context* context) {
  using chord::accept;
  return chord::guarded([&] {
    chord::run_layer(
        {accept(args, "args"), accept(gate_up, "gate_up"), accept(down, "down"), accept(context, "context")});
  });
}
