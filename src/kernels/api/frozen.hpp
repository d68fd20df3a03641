// From the frozen structs of the C API to those that can grow.
#pragma once

#include "api/layer_steps.hpp"

namespace chord {

chord_packed upgraded(const chord_weights& weights);
LayerCall upgraded(const chord_layer& layer);

}  // namespace chord
