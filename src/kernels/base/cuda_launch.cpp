#include "base/cuda_launch.hpp"

#include <array>

#include "base/error.hpp"

namespace chord {

void launch_kernel(const KernelLaunch& launch, void* argument) {
  std::array<cudaLaunchAttribute, 2> attributes{};
  unsigned count = 0;
  if (launch.starts_early) {
    attributes.at(count++) = {.id = cudaLaunchAttributeProgrammaticStreamSerialization,
                              .pad = {},
                              .val = {.programmaticStreamSerializationAllowed = 1}};
  }
  if (launch.cooperative)
    attributes.at(count++) = {.id = cudaLaunchAttributeCooperative, .pad = {}, .val = {.cooperative = 1}};
  const cudaLaunchConfig_t config{.gridDim = dim3(launch.blocks),
                                  .blockDim = dim3(launch.threads),
                                  .dynamicSmemBytes = static_cast<size_t>(launch.shared_bytes),
                                  .stream = launch.stream,
                                  .attrs = attributes.data(),
                                  .numAttrs = count};
  const cudaError_t result = cudaLaunchKernelExC(&config, launch.entry, &argument);
  if (result == cudaErrorCooperativeLaunchTooLarge) {
    cudaGetLastError();
    decline("this stream cannot run {} CTAs at once", launch.blocks);
  }
  check_cuda(result, "launching a kernel");
}

}  // namespace chord
