// One call's hold on a GPU: the current device, the stream, and the memory that the launches borrow.
#pragma once

#include <exception>
#include <vector>

#include "counters.hpp"
#include "errors.hpp"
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

chord_device describe_current_gpu();

class Call {
 public:
  /// On the GPU of `tensor`, which must outlive it, and on PyTorch's current stream.
  explicit Call(const Tensor& tensor);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  /// Calls the library through `launch(context)`, with this call's stream, counters and memory in the
  /// context. The memory is free again, in the stream's order, when the call ends. A refusal is thrown, but
  /// CHORD_DECLINED is returned.
  template <class Launch>
  chord_status run(chord_context context, Launch launch) {
    attach(context);
    const chord_status status = launch(&context);
    if (failure_) std::rethrow_exception(failure_);
    if (status != CHORD_DECLINED) check(status);
    return status;
  }

  /// For work that the library calls back. If that throws, run() throws the same.
  template <class Work>
  bool survives(Work work) {
    try {
      work();
    } catch (...) {
      failure_ = std::current_exception();
    }
    return !failure_;
  }

  /// The tensor itself if it is absent or of that type, or else a copy that is safe to use in this call's
  /// launches. Narrowed integers saturate.
  Tensor as(Dtype dtype, const Tensor& tensor);

  /// Memory for this call's launches.
  void* allocate(size_t bytes);

 private:
  void attach(chord_context& context);

  /// PyTorch's allocator takes all threads' default streams for one, and would pass memory between them while
  /// it is in use.
  [[nodiscard]] bool torch_confuses_stream() const;

  const Tensor* tensor_;
  OnGpuOf gpu_;
  cudaStream_t stream_;
  Capture capture_;
  std::vector<Tensor> torch_memory_;
  std::vector<void*> cuda_memory_;
  std::exception_ptr failure_;  // it cannot pass through the C API
};

}  // namespace chord::python
