// The counters that every launch finds at zero and returns to zero. Launches that may run at the same time
// must not share them, so each stream has its own, and so has each stream of each captured graph.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

namespace chord::python {

/// The graph that a stream is being captured into, if any.
struct Capture {
  explicit Capture(cudaStream_t stream);

  unsigned long long id = 0;
  cudaGraph_t graph = nullptr;
};

/// `bytes` must be the same in all calls on one device, which must be the current one.
void* counters_for(int device, cudaStream_t stream, const Capture& capture, size_t bytes);

}  // namespace chord::python
