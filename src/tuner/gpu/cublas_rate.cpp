#include "gpu/cublas_rate.hpp"

#include <cublasLt.h>
#include <cublas_v2.h>

#include "gpu/buffer.hpp"
#include "gpu/kernels.hpp"
#include "gpu/shared_library.hpp"

namespace chord {
namespace {

constexpr int kM = 4096;
constexpr int kN = 16384;
constexpr int kK = 7168;
constexpr size_t kInputValues = size_t{kM + kN} * kK;
constexpr double kSeconds = 1;
constexpr float kOne = 1;
constexpr float kZero = 0;

// The header overloads this function. The assertion finds the one that the library exports.
using GemmEx = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                              const void*, const void*, cudaDataType, int, const void*, cudaDataType, int,
                              const void*, void*, cudaDataType, int, cublasComputeType_t, cublasGemmAlgo_t);
static_assert(std::is_pointer_v<decltype(static_cast<GemmEx*>(&cublasGemmEx))>);

double us_in_16_bits(Timer& timer, cudaDataType type, const uint16_t* inputs, void* output) {
  const SharedLibrary cublas(fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR));
  cublasHandle_t handle = nullptr;
  cublas.call<decltype(cublasCreate_v2)>("cublasCreate_v2", &handle);
  const double us = timer.sustained_us(
      [&] {
        cublas.call<GemmEx>("cublasGemmEx", handle, CUBLAS_OP_T, CUBLAS_OP_N, kM, kN, kK, &kOne, inputs, type,
                            kK, inputs + size_t{kM} * kK, type, kK, &kZero, output, type, kM,
                            CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
      },
      kSeconds);
  cublas.call<decltype(cublasDestroy_v2)>("cublasDestroy_v2", handle);
  return us;
}

/// With fast accumulation, since chord does not promote its partial sums either.
double us_in_fp8(Timer& timer, const uint8_t* inputs, void* output) {
  const SharedLibrary lt(fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR));
  cublasLtHandle_t handle = nullptr;
  lt.call<decltype(cublasLtCreate)>("cublasLtCreate", &handle);
  cublasLtMatmulDescOpaque_t gemm{};
  lt.call<decltype(cublasLtMatmulDescInit_internal)>("cublasLtMatmulDescInit_internal", &gemm, sizeof(gemm),
                                                     CUBLAS_COMPUTE_32F, CUDA_R_32F);
  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
    lt.call<decltype(cublasLtMatmulDescSetAttribute)>("cublasLtMatmulDescSetAttribute", &gemm, attribute,
                                                      &value, sizeof(value));
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  set(CUBLASLT_MATMUL_DESC_FAST_ACCUM, int8_t{1});
  const auto matrix = [&](cudaDataType type, int rows, int columns) {
    cublasLtMatrixLayoutOpaque_t layout{};
    lt.call<decltype(cublasLtMatrixLayoutInit_internal)>("cublasLtMatrixLayoutInit_internal", &layout,
                                                         sizeof(layout), type, rows, columns, rows);
    return layout;
  };
  auto a = matrix(CUDA_R_8F_E4M3, kK, kM);
  auto b = matrix(CUDA_R_8F_E4M3, kK, kN);
  auto d = matrix(CUDA_R_16BF, kM, kN);
  const DeviceBuffer workspace(size_t{32} << 20);  // as NVIDIA advises for Hopper
  const double us = timer.sustained_us(
      [&] {
        lt.call<decltype(cublasLtMatmul)>("cublasLtMatmul", handle, &gemm, &kOne, inputs, &a,
                                          inputs + size_t{kM} * kK, &b, &kZero, output, &d, output, &d,
                                          nullptr, workspace.data(), workspace.bytes(), nullptr);
      },
      kSeconds);
  lt.call<decltype(cublasLtDestroy)>("cublasLtDestroy", handle);
  return us;
}

}  // namespace

double sustained_tflops(Timer& timer, RowType type) {
  constexpr double kMegaflops = 2e-6 * kM * kN * kK;
  const DeviceBuffer inputs(sizeof(uint16_t) * kInputValues);
  const DeviceBuffer output(sizeof(uint16_t) * kM * kN);
  fill_activations(inputs.data<uint16_t>(), kInputValues, 1, output_type(type));
  if (type != RowType::kFp8)
    return kMegaflops / us_in_16_bits(timer, type == RowType::kFp16 ? CUDA_R_16F : CUDA_R_16BF,
                                      inputs.data<uint16_t>(), output.data());
  const DeviceBuffer codes(kInputValues);
  const DeviceBuffer scales(sizeof(float) * (kM + kN));
  make_fp8_rows(inputs.data<uint16_t>(), kM + kN, kK, codes.data<uint8_t>(), scales.data<float>());
  return kMegaflops / us_in_fp8(timer, codes.data<uint8_t>(), output.data());
}

}  // namespace chord
