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
  for (void* memory : cuda_memory_) cudaFreeAsync(memory, stream_);
  if (torch_confuses_stream() && !torch_memory_.empty()) cudaStreamSynchronize(stream_);
}

void Call::attach(chord_context& context) {
  context.stream = stream_;
  context.workspace_bytes = describe_current_gpu().counter_bytes;
  context.workspace = counters_for(tensor_->gpu(), stream_, capture_, context.workspace_bytes);
  context.owner = this;
  context.allocate = [](void* owner, size_t bytes) -> void* {
    Call& call = *static_cast<Call*>(owner);
    void* memory = nullptr;
    call.survives([&] { memory = call.allocate(bytes); });
    return memory;
  };
}

void* Call::allocate(size_t bytes) {
  if (!torch_confuses_stream()) return torch_memory_.emplace_back(tensor_->scratch(bytes)).data();
  void* memory = nullptr;
  if (cudaMallocAsync(&memory, bytes, stream_) != cudaSuccess) {
    cudaGetLastError();
    empty_torch_cache();
    check_cuda(cudaMallocAsync(&memory, bytes, stream_), "allocating scratch memory");
  }
  return cuda_memory_.emplace_back(memory);
}

Tensor Call::as(Dtype dtype, const Tensor& tensor) {
  if (!tensor.present() || tensor.is(dtype)) return tensor;
  const Tensor values = tensor.is(kInt64) ? torch_memory_.emplace_back(tensor.clamped_to_int32()) : tensor;
  return torch_memory_.emplace_back(values.copy_as(dtype));
}

bool Call::torch_confuses_stream() const {
  return stream_ == cudaStreamPerThread && capture_.graph == nullptr;
}

}  // namespace chord::python
