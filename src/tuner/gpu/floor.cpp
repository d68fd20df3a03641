#include "gpu/floor.hpp"

#include <cublas_v2.h>

#include <algorithm>

#include "gpu/kernels.hpp"
#include "gpu/shared_library.hpp"

namespace chord {
namespace {

// The header overloads this function. The assertion finds the one that the library exports.
using GemmEx = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                              const void*, const void*, cudaDataType, int, const void*, cudaDataType, int,
                              const void*, void*, cudaDataType, int, cublasComputeType_t, cublasGemmAlgo_t);
static_assert(std::is_pointer_v<decltype(static_cast<GemmEx*>(&cublasGemmEx))>);

}  // namespace

Work work_of(const Plan& plan, const chord_packed& weights) {
  const int n = weights.n;
  const int k = weights.k;
  const double bytes_per_weight =
      kFormats.at(weights.format).brick_bytes / double{packed::kBrickChannels * packed::kStepK};
  double rows = 0;
  double experts = 0;
  std::vector<bool> input_used(plan.input_rows());
  for (const std::vector<int>& expert_rows : plan.rows_of_experts()) {
    rows += static_cast<double>(expert_rows.size());
    experts += expert_rows.empty() ? 0 : 1;
    for (const int row : expert_rows) input_used[row / plan.top_k] = true;
  }
  const auto inputs = static_cast<double>(std::count(input_used.begin(), input_used.end(), true));
  const double weight_bytes = experts * n * k * bytes_per_weight;
  return {2 * rows * n * k, weight_bytes, weight_bytes + sizeof(Bf16) * (inputs * k + rows * n)};
}

double sustained_tflops(Timer& timer) {
  constexpr int kM = 4096;
  constexpr int kN = 16384;
  constexpr int kK = 7168;
  const DeviceBuffer inputs(sizeof(Bf16) * (kM + kN) * kK);
  const DeviceBuffer output(sizeof(Bf16) * kM * kN);
  fill_activations(inputs.data<Bf16>(), inputs.bytes() / sizeof(Bf16), 1);

  const SharedLibrary cublas(fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR));
  cublasHandle_t handle = nullptr;
  cublas.call<decltype(cublasCreate_v2)>("cublasCreate_v2", &handle);
  const float one = 1;
  const float zero = 0;
  const double us = timer.sustained_us(
      [&] {
        cublas.call<GemmEx>("cublasGemmEx", handle, CUBLAS_OP_T, CUBLAS_OP_N, kM, kN, kK, &one, inputs.data(),
                            CUDA_R_16BF, kK, inputs.data<Bf16>() + size_t{kM} * kK, CUDA_R_16BF, kK, &zero,
                            output.data(), CUDA_R_16BF, kM, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
      },
      1.0);
  cublas.call<decltype(cublasDestroy_v2)>("cublasDestroy_v2", handle);
  return 2e-6 * kM * kN * kK / us;
}

double floor_us(Timer& timer, const DeviceWeights& weights, const Work& work, double tflops, double seconds) {
  const DeviceBuffer sink(sizeof(uint32_t));
  const double read_us = timer.sustained_us(
      [&] {
        read_memory(weights.packed().data, static_cast<size_t>(work.weight_bytes), sink.data<uint32_t>());
      },
      seconds);
  return std::max(read_us * work.bytes / work.weight_bytes, 1e-6 * work.flops / tflops);
}

}  // namespace chord
