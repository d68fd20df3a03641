#include "gpu/cublas_rate.hpp"

#include <cublasLt.h>

#include "gpu/cublas.hpp"
#include "gpu/kernels.hpp"

namespace chord {
namespace {

constexpr int kM = 4096;
constexpr int kN = 16384;
constexpr int kK = 7168;
constexpr size_t kInputValues = size_t{kM + kN} * kK;
constexpr double kSeconds = 1;
constexpr float kOne = 1;
constexpr float kZero = 0;

double us_in_16_bits(Timer& timer, RowType type, const uint16_t* inputs, void* output) {
  const Cublas cublas(type);
  return timer.sustained_us(
      [&] { cublas.multiply(inputs + size_t{kM} * kK, inputs, output, kN, kM, kK, nullptr); }, kSeconds);
}

/// With fast accumulation, which is the tensor cores' own rate.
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
  const DeviceBuffer workspace(kCublasWorkspaceBytes);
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
    return kMegaflops / us_in_16_bits(timer, type, inputs.data<uint16_t>(), output.data());
  const DeviceBuffer codes(kInputValues);
  const DeviceBuffer scales(sizeof(float) * (kM + kN));
  make_fp8_rows(inputs.data<uint16_t>(), kM + kN, kK, codes.data<uint8_t>(), scales.data<float>());
  return kMegaflops / us_in_fp8(timer, codes.data<uint8_t>(), output.data());
}

}  // namespace chord
