// Checks of a layer's chord_router.
#pragma once

#include "api/buffers.hpp"
#include "launch/layer_steps.hpp"

namespace chord {

/// Checks the rule, and makes the router's outputs the layer's ids and weights.
/// With `has_weights`, the call computes the logits itself.
void adopt_router(LayerCall& layer, bool has_weights);

/// What the router reads. Without a router, each is null.
struct RouterInputs {
  explicit RouterInputs(const LayerCall& layer);

  Buffer logits;
  Buffer bias;
  Buffer padding;
};

}  // namespace chord
