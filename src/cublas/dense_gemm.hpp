// A dense GEMM in cuBLAS, for the tuner and the Python binding. Each opens the library in its own way.
#pragma once

#include <cublas_v2.h>

#include <type_traits>

namespace chord {

constexpr size_t kCublasWorkspaceBytes = size_t{32} << 20;  // as NVIDIA advises for Hopper

/// out[rows, n] = x[rows, k] * weights[n, k], summed in FP32.
struct DenseGemm {
  const void* x;
  const void* weights;
  cudaDataType type;
  void* out;
  cudaDataType out_type;
  int rows, n, k;

  /// `cublas.call<Signature>(name, arguments...)` must call that function, and throw if it fails.
  template <class Library>
  void launch(const Library& cublas, cublasHandle_t handle, void* workspace, cudaStream_t stream) const {
    // The header overloads this function. The assertion finds the one that the library exports.
    using GemmEx =
        cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const void*,
                       const void*, cudaDataType, int, const void*, cudaDataType, int, const void*, void*,
                       cudaDataType, int, cublasComputeType_t, cublasGemmAlgo_t);
    static_assert(std::is_pointer_v<decltype(static_cast<GemmEx*>(&cublasGemmEx))>);

    constexpr float kOne = 1;
    constexpr float kZero = 0;
    cublas.template call<decltype(cublasSetStream_v2)>("cublasSetStream_v2", handle, stream);
    cublas.template call<decltype(cublasSetWorkspace_v2)>("cublasSetWorkspace_v2", handle, workspace,
                                                          kCublasWorkspaceBytes);
    cublas.template call<GemmEx>("cublasGemmEx", handle, CUBLAS_OP_T, CUBLAS_OP_N, n, rows, k, &kOne, weights,
                                 type, k, x, type, k, &kZero, out, out_type, n, CUBLAS_COMPUTE_32F,
                                 CUBLAS_GEMM_DEFAULT);
  }
};

}  // namespace chord
