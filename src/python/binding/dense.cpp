// Dense GEMMs, from the cuBLAS that PyTorch has loaded. PyTorch's own keep one workspace for each stream,
// which all graphs captured on that stream share. These borrow theirs from the allocator, as every other
// launch does.
#include <cublas_v2.h>
#include <dlfcn.h>

#include <map>

#include "launches.hpp"
#include "operands.hpp"
#include "stream.hpp"

namespace chord::python {
namespace {

constexpr size_t kWorkspaceBytes = size_t{32} << 20;  // as NVIDIA advises for Hopper

/// The arguments must have the types of the function's parameters.
template <class... Args>
void call_cublas(const char* name, Args... args) {
  static void* const kTorch = dlopen("libtorch_cuda.so", RTLD_NOW | RTLD_NOLOAD);
  auto* function = reinterpret_cast<cublasStatus_t (*)(Args...)>(dlsym(kTorch, name));
  if (function == nullptr) throw std::runtime_error(dlerror());
  if (const auto status = static_cast<int>(function(args...)); status != 0)
    throw std::runtime_error(fmt::format("{} failed with status {}", name, status));
}

/// Of the current GPU. The GIL guards it.
cublasHandle_t handle_for(int gpu) {
  static std::map<int, cublasHandle_t> handles;
  cublasHandle_t& handle = handles[gpu];
  if (handle == nullptr) call_cublas("cublasCreate_v2", &handle);
  return handle;
}

cudaDataType type_of(const Tensor& tensor) {
  if (tensor.is(kFloat32)) return CUDA_R_32F;
  return tensor.is(kFloat16) ? CUDA_R_16F : CUDA_R_16BF;
}

/// out = x @ weights.T
void dense(Object out_in, Object x_in, Object weights_in) {
  const Tensor x("x", x_in, {kBfloat16, kFloat16});
  const Dtype dtype = x.is(kFloat16) ? kFloat16 : kBfloat16;
  const Tensor weights = x.beside("weights", weights_in, {dtype});
  const Tensor out = x.beside("outputs", out_in, {dtype, kFloat32});
  const int rows = checked_size(x.size(0), 0, INT32_MAX, "tokens");
  const int k = checked_size(x.size(1), 0, INT32_MAX, "the width of x");
  const int n = checked_size(out.size(1), 0, INT32_MAX, "the width of outputs");
  x.require_shape({rows, k});
  weights.require_elements(int64_t{n} * k);
  out.require_shape({rows, n});

  Call call(x);
  void* workspace = call.allocate(kWorkspaceBytes);
  const RelaxedCapture relaxed;  // cuBLAS allocates when it starts
  cublasHandle_t handle = handle_for(x.gpu());
  constexpr float kOne = 1;
  constexpr float kZero = 0;
  call_cublas("cublasSetStream_v2", handle, x.stream());
  call_cublas("cublasSetWorkspace_v2", handle, workspace, kWorkspaceBytes);
  call_cublas("cublasGemmEx", handle, CUBLAS_OP_T, CUBLAS_OP_N, n, rows, k, &kOne, weights.data(), type_of(x),
              k, x.data(), type_of(x), k, &kZero, out.data(), type_of(out), n, CUBLAS_COMPUTE_32F,
              CUBLAS_GEMM_DEFAULT);
}

}  // namespace

void define_dense_launch(nb::module_& module) { define(module, "dense", &dense); }

}  // namespace chord::python
