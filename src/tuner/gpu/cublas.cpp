#include "gpu/cublas.hpp"

namespace chord {

Cublas::Cublas(RowType type)
    : library_(fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR)),
      type_(type == RowType::kFp16 ? CUDA_R_16F : CUDA_R_16BF),
      workspace_(kCublasWorkspaceBytes) {
  library_.call<decltype(cublasCreate_v2)>("cublasCreate_v2", &handle_);
}

Cublas::~Cublas() {
  guarded([&] { library_.call<decltype(cublasDestroy_v2)>("cublasDestroy_v2", handle_); });
}

void Cublas::multiply(const void* x, const void* weights, void* out, int rows, int n, int k,
                      cudaStream_t stream, bool to_fp32) const {
  const DenseGemm gemm{x, weights, type_, out, to_fp32 ? CUDA_R_32F : type_, rows, n, k};
  gemm.launch(library_, handle_, workspace_.data(), stream);
}

}  // namespace chord
