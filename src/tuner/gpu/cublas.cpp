#include "gpu/cublas.hpp"

namespace chord {
namespace {

// The header overloads this function. The assertion finds the one that the library exports.
using GemmEx = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                              const void*, const void*, cudaDataType, int, const void*, cudaDataType, int,
                              const void*, void*, cudaDataType, int, cublasComputeType_t, cublasGemmAlgo_t);
static_assert(std::is_pointer_v<decltype(static_cast<GemmEx*>(&cublasGemmEx))>);

}  // namespace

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
  constexpr float kOne = 1;
  constexpr float kZero = 0;
  library_.call<decltype(cublasSetStream_v2)>("cublasSetStream_v2", handle_, stream);
  library_.call<decltype(cublasSetWorkspace_v2)>("cublasSetWorkspace_v2", handle_, workspace_.data(),
                                                 workspace_.bytes());
  library_.call<GemmEx>("cublasGemmEx", handle_, CUBLAS_OP_T, CUBLAS_OP_N, n, rows, k, &kOne, weights, type_,
                        k, x, type_, k, &kZero, out, to_fp32 ? CUDA_R_32F : type_, n, CUBLAS_COMPUTE_32F,
                        CUBLAS_GEMM_DEFAULT);
}

}  // namespace chord
