// Launchers of the packing kernels.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "formats/layout.hpp"

namespace chord {

/// Flat indices of the first values that cannot be packed, and a count of those that packing will change.
struct PackingFaults {
  static constexpr uint64_t kNone = ~uint64_t{0};
  uint64_t code = kNone;
  uint64_t scale = kNone;
  uint64_t bias = kNone;
  uint64_t global_scale = kNone;
  uint64_t zero = kNone;
  uint64_t rounded_groups = 0;
};

/// The current device's one PackingFaults, which is part of the loaded code.
cudaError_t packing_faults_address(void** address);

/// Lowers `*faults`, which is in device memory, to the first value of each kind that is out of range.
void launch_find_packing_faults(int format, const UnpackedWeights& weights, PackingFaults* faults,
                                cudaStream_t stream);
void launch_pack(int format, const UnpackedWeights& weights, uint8_t* destination, cudaStream_t stream);

}  // namespace chord
