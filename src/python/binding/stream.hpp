// A stream of the binding's own, outside PyTorch's pool.
#pragma once

#include "errors.hpp"

namespace chord::python {

/// On the current GPU. The caller owns it.
inline cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  return stream;
}

}  // namespace chord::python
