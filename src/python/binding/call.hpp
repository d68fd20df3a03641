// One call's hold on a GPU: the current device, the stream, and the memory that the launches borrow.
#pragma once

#include <optional>

#include "api/workspace.hpp"
#include "counters.hpp"
#include "tensor.hpp"

namespace chord::python {

/// Makes a tensor's GPU the current one while it lives.
class OnGpuOf {
 public:
  explicit OnGpuOf(const Tensor& tensor);
  OnGpuOf(const OnGpuOf&) = delete;
  OnGpuOf& operator=(const OnGpuOf&) = delete;
  ~OnGpuOf();

 private:
  int gpu_;
  int previous_ = 0;
};

class Call {
 public:
  /// On the GPU of `tensor`, which must outlive it, and on PyTorch's current stream.
  explicit Call(const Tensor& tensor);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  /// Sets the stream and the counters.
  void attach(chord_gemm& gemm) const;

  /// Its memory is free again, in the stream's order, when the call ends.
  [[nodiscard]] Allocate allocator();

  /// Comes after the launches, for a tensor that they read.
  void finish_with(const Tensor& tensor) const;

 private:
  /// PyTorch's allocator takes all threads' default streams for one, and would pass memory between them while
  /// it is in use.
  [[nodiscard]] bool torch_confuses_stream() const;

  const Tensor* tensor_;
  OnGpuOf gpu_;
  cudaStream_t stream_;
  Capture capture_;
  std::optional<Tensor> torch_memory_;
  void* cuda_memory_ = nullptr;
};

}  // namespace chord::python
