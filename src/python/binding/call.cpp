#include "call.hpp"

namespace chord::python {

OnGpuOf::OnGpuOf(const Tensor& tensor) : gpu_(tensor.gpu()) {
  check_cuda(cudaGetDevice(&previous_), "finding the current GPU");
  if (previous_ != gpu_) check_cuda(cudaSetDevice(gpu_), "selecting the tensors' GPU");
}

OnGpuOf::~OnGpuOf() {
  if (previous_ != gpu_) cudaSetDevice(previous_);
}

chord_device describe_current_gpu() {
  chord_device device{};
  device.size = sizeof(device);
  check(chord_describe_device(&device));
  return device;
}

Call::Call(const Tensor& tensor)
    : tensor_(&tensor), gpu_(tensor), stream_(tensor.stream()), capture_(stream_) {}

Call::~Call() {
  if (cuda_memory_ != nullptr) cudaFreeAsync(cuda_memory_, stream_);
}

void Call::attach(chord_context& context) {
  context.stream = stream_;
  context.workspace_bytes = describe_current_gpu().counter_bytes;
  context.workspace = counters_for(tensor_->gpu(), stream_, capture_, context.workspace_bytes);
  context.owner = this;
  context.allocate = [](void* owner, size_t bytes) -> void* {
    Call& call = *static_cast<Call*>(owner);
    try {
      return call.allocate(bytes);
    } catch (...) {
      call.failed_allocation_ = std::current_exception();
      return nullptr;
    }
  };
}

void* Call::allocate(size_t bytes) {
  if (!torch_confuses_stream()) return torch_memory_.emplace(tensor_->scratch(bytes)).data();
  if (cudaMallocAsync(&cuda_memory_, bytes, stream_) != cudaSuccess) {
    cudaGetLastError();
    empty_torch_cache();
    check_cuda(cudaMallocAsync(&cuda_memory_, bytes, stream_), "allocating scratch memory");
  }
  return cuda_memory_;
}

void Call::finish_with(const Tensor& tensor) const {
  if (tensor.is_temporary() && torch_confuses_stream())
    check_cuda(cudaStreamSynchronize(stream_), "waiting for the thread's stream");
}

bool Call::torch_confuses_stream() const {
  return stream_ == cudaStreamPerThread && capture_.graph == nullptr;
}

}  // namespace chord::python
