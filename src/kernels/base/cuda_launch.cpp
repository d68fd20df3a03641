#include "base/cuda_launch.hpp"

#include "base/error.hpp"

namespace chord {

void launch_kernel(const KernelLaunch& launch, void* argument) {
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{.gridDim = dim3(launch.blocks),
                                  .blockDim = dim3(launch.threads),
                                  .dynamicSmemBytes = static_cast<size_t>(launch.shared_bytes),
                                  .stream = launch.stream,
                                  .attrs = &early,
                                  .numAttrs = launch.starts_early ? 1U : 0U};
  check_cuda(cudaLaunchKernelExC(&config, launch.entry, &argument), "launching a kernel");
}

}  // namespace chord
