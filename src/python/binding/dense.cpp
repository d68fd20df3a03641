// Dense GEMMs, from the cuBLAS that PyTorch has loaded. PyTorch's own keep one workspace for each stream,
// which all graphs captured on that stream share. These borrow theirs from the allocator, as every other
// launch does.
#include <dlfcn.h>

#include <map>

#include "dense_gemm.hpp"
#include "launches.hpp"
#include "operands.hpp"
#include "stream.hpp"

namespace chord::python {
namespace {

struct TorchsCublas {
  template <class Signature, class... Args>
  static void call(const char* name, Args... args) {
    static void* const kTorch = dlopen("libtorch_cuda.so", RTLD_NOW | RTLD_NOLOAD);
    auto* function = reinterpret_cast<Signature*>(dlsym(kTorch, name));
    if (function == nullptr) throw std::runtime_error(dlerror());
    if (const auto status = static_cast<int>(function(args...)); status != 0)
      throw std::runtime_error(fmt::format("{} failed with status {}", name, status));
  }
};

/// Of the current GPU. The GIL guards it.
cublasHandle_t handle_for(int gpu) {
  static std::map<int, cublasHandle_t> handles;
  cublasHandle_t& handle = handles[gpu];
  if (handle == nullptr) TorchsCublas::call<decltype(cublasCreate_v2)>("cublasCreate_v2", &handle);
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
  void* workspace = call.allocate(kCublasWorkspaceBytes);
  const RelaxedCapture relaxed;  // cuBLAS allocates when it starts
  const DenseGemm gemm{x.data(), weights.data(), type_of(x), out.data(), type_of(out), rows, n, k};
  gemm.launch(TorchsCublas{}, handle_for(x.gpu()), workspace, x.stream());
}

}  // namespace

void define_dense_launch(nb::module_& module) { define(module, "dense", &dense); }

}  // namespace chord::python
