// A layer's chord_adapter.
#pragma once

#include "launch/layer_steps.hpp"

namespace chord {

/// Copies it into the call, and checks it. The layer's shapes and its routing must have been checked.
void adopt_adapter(LayerCall& layer, int routes);

}  // namespace chord
