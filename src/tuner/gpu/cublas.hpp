// Dense GEMMs in 16 bits, from cuBLAS.
#pragma once

#include "base/row_type.hpp"
#include "dense_gemm.hpp"
#include "gpu/buffer.hpp"
#include "gpu/shared_library.hpp"

namespace chord {

class Cublas {
 public:
  explicit Cublas(RowType type);
  Cublas(const Cublas&) = delete;
  Cublas& operator=(const Cublas&) = delete;
  ~Cublas();

  /// out[rows, n] = x[rows, k] * weights[n, k]. A graph can capture it. Streams that run at once need an
  /// object each.
  void multiply(const void* x, const void* weights, void* out, int rows, int n, int k, cudaStream_t stream,
                bool to_fp32 = false) const;

 private:
  SharedLibrary library_;
  cudaDataType type_;
  DeviceBuffer workspace_;
  cublasHandle_t handle_ = nullptr;
};

}  // namespace chord
