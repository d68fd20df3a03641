// Streams and CUDA graphs that free themselves.
#pragma once

#include <functional>
#include <memory>

#include "base/error.hpp"

namespace chord {

class Stream {
 public:
  Stream();
  [[nodiscard]] cudaStream_t get() const { return stream_.get(); }
  void wait() const { check_cuda(cudaStreamSynchronize(get()), "waiting for a stream"); }

 private:
  std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)> stream_{nullptr, &cudaStreamDestroy};
};

/// What is put on `later` from now on waits for what `earlier` has.
void make_wait(cudaStream_t later, cudaStream_t earlier);

class Graph {
 public:
  /// Captures what `launches` puts on the stream that it is given.
  explicit Graph(const std::function<void(cudaStream_t)>& launches);

  /// On the default stream.
  void replay() const;

 private:
  std::unique_ptr<CUgraphExec_st, decltype(&cudaGraphExecDestroy)> graph_{nullptr, &cudaGraphExecDestroy};
};

}  // namespace chord
