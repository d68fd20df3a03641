#include "api/adapter.hpp"

#include "api/buffers.hpp"
#include "api/structs.hpp"
#include "served/shapes.hpp"

namespace chord {

void adopt_adapter(LayerCall& layer, int routes) {
  const chord_adapter& a = layer.products = accept(layer.adapter, "adapter");
  if (row_type(layer.down) == RowType::kFp8) refuse("an adapter needs weights for 16-bit rows");
  if (a.interleaved != 0 && layer.gate_up.gated == 0)
    refuse("adapter.interleaved is set, but gate_up has no gate");
  if (a.add_to_outputs == nullptr) refuse("adapter.add_to_outputs is null");
  if (layer.context.allocate == nullptr) refuse("an adapter needs context.allocate");
  check_matrix(routes, layer.gate_up.n, "adapter.gate_up_add");

  const int64_t column = int64_t{2} * routes;
  const Buffer added{a.gate_up_add, 16, "adapter.gate_up_add", column * layer.gate_up.n};
  const Buffer activations{a.activations, 16, "adapter.activations", column * layer.down.k};
  const Buffer outputs{a.outputs, 16, "adapter.outputs", column * layer.down.n};
  const Buffer factors{a.factors, 4, "adapter.factors", 2 * column};
  const Buffer out{layer.out, 16, "out", 2 * layer.tokens * layer.down.n};
  const Buffer weights{layer.topk_weights, 4, "topk_weights", factors.bytes};
  check_pointers({added, activations, outputs, factors});
  check_apart(activations, {added, outputs, factors, out, weights});
  check_apart(outputs, {factors, out, weights});
  check_apart(factors, {added, out, weights});
  if (layer.context.trust_pointers == 0)
    check_residence({added, activations, outputs, factors}, current_device().ordinal);
}

}  // namespace chord
