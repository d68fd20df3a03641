// The checks that a layer and a block share.
#pragma once

#include "api/buffers.hpp"
#include "launch/layer_steps.hpp"

namespace chord {

void check_shapes(const LayerCall& layer);

/// With room to align the scratch.
size_t workspace_bytes(int sms, int routes, const LayerScratch& scratch);

/// Checks every buffer, and only then asks for the GPU. A block also reads `dense`, and writes `shared_out`.
const Device& checked_device(const LayerCall& layer, int routes, std::initializer_list<Buffer> dense = {},
                             const Buffer& shared_out = {nullptr, 1, "", 0, true});

}  // namespace chord
