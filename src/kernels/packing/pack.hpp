// Launchers of the packing kernels.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace chord {

/// Weights as a checkpoint or a quantiser holds them, in device memory.
struct UnpackedWeights {
  const uint8_t* codes;    // [experts, n, k], a byte each or two to a byte, low nibble first
  const uint16_t* scales;  // BF16 [experts, n, k / group_size]
  bool two_per_byte;
  int experts;
  int n;
  int k;
  int group_size;
  bool gated;
};

/// Flat indices of the first values that cannot be packed.
struct PackingFaults {
  static constexpr uint64_t kNone = ~uint64_t{0};
  uint64_t code = kNone;
  uint64_t scale = kNone;
};

/// The current device's one PackingFaults, which is part of the loaded code.
cudaError_t packing_faults_address(void** address);

/// Lowers `*faults`, which is in device memory, to the first code over 15 and the first scale out of range.
void launch_find_packing_faults(const UnpackedWeights& weights, PackingFaults* faults, cudaStream_t stream);
void launch_pack(const UnpackedWeights& weights, uint8_t* destination, cudaStream_t stream);

}  // namespace chord
