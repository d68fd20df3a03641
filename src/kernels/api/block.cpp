// The C API's call for a whole block: check the arguments, then launch once or decline.
#include "api/layer_checks.hpp"
#include "api/router.hpp"
#include "api/structs.hpp"
#include "launch/block_launch.hpp"
#include "served/shapes.hpp"

namespace chord {
namespace {

void check_shared_expert(const chord_block_args& block) {
  if (block.shared_gate_up == nullptr) {
    if (block.shared_down != nullptr || block.shared_gate != nullptr || block.shared_out != nullptr ||
        block.shared_width != 0)
      refuse("shared_gate_up is null, but other parts of a shared expert are given");
    return;
  }
  if (block.shared_down == nullptr) refuse("shared_down is null");
  check_multiple(block.shared_width, kChunkValues, CHORD_MAX_DIMENSION / 2, "shared_width");
  if (block.shared_gate != nullptr && block.router_weights == nullptr)
    refuse("shared_gate needs router_weights");
}

void run_block(LayerCall layer, const chord_block_args& block) {
  check_shapes(layer);
  check_shared_expert(block);
  if (layer.adapter != nullptr) decline("one launch takes no adapter");
  adopt_router(layer, block.router_weights != nullptr);
  const int routes = checked_routes(layer.tokens, layer.top_k);
  if (routes == 0) return;

  const int64_t row = int64_t{2} * layer.down.n;
  const int64_t shared = row * block.shared_width;
  const Device& device = checked_device(
      layer, routes,
      {{block.router_weights, 16, "router_weights", row * id_count(layer), true},
       {block.shared_gate_up, 16, "shared_gate_up", layer.gate_up.gated != 0 ? 2 * shared : shared, true},
       {block.shared_down, 16, "shared_down", shared, true},
       {block.shared_gate, 16, "shared_gate", row, true}},
      {block.shared_out, 16, "shared_out", row * layer.tokens, true});

  BlockLaunch launch(layer, block, device);
  const int most_tokens = device.blocks.most_tokens(launch.shape());
  if (block.even_if_slower == 0 && layer.tokens > most_tokens)
    decline("several launches are faster for over {} tokens of this block", most_tokens);
  launch.run(layer.context.allocate != nullptr ? borrow(layer.context, launch.scratch_bytes())
                                               : launch.scratch_in_workspace());
}

}  // namespace
}  // namespace chord

chord_status chord_run_block(const chord_packed* gate_up, const chord_packed* down,
                             const chord_layer_args* layer, const chord_block_args* block,
                             const chord_context* context) {
  using chord::accept;
  return chord::guarded([&] {
    chord::run_block({accept(layer, "layer"), accept(gate_up, "gate_up"), accept(down, "down"),
                      accept(context, "context")},
                     accept(block, "block"));
  });
}
