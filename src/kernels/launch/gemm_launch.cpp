#include "launch/gemm_launch.hpp"

#include <cudaTypedefs.h>

#include <algorithm>
#include <array>

#include "base/cuda_launch.hpp"
#include "device/layer/kernels.hpp"
#include "device/pipeline/shared_memory.hpp"
#include "launch/launch_policy.hpp"
#include "launch/loading.hpp"
#include "launch/workspace.hpp"
#include "served/shapes.hpp"

namespace chord {
namespace {

PFN_cuTensorMapEncodeTiled_v12000 tensor_map_encoder() {
  static const auto encoder = [] {
    void* function = nullptr;
    check_cuda(
        cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault),
        "finding cuTensorMapEncodeTiled");
    return reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(function);
  }();
  return encoder;
}

/// The encoder needs a current context. A new thread has none until a runtime call needs one, as this one
/// does; it is allowed during a capture, and keeps a context that the caller chose.
void bind_context() {
  thread_local bool bound = false;
  if (bound) return;
  cudaFuncAttributes attributes{};
  check_cuda(cudaFuncGetAttributes(&attributes, sort_routes_entry()), "making the GPU's context current");
  bound = true;
}

/// A copy needs only the size of a value.
CUtensorMap map_activations(const GemmParams& p, cuuint32_t value_bytes, cuuint32_t box_rows) {
  const std::array<cuuint64_t, 2> extent{static_cast<cuuint64_t>(p.k), static_cast<cuuint64_t>(p.input_rows)};
  const cuuint64_t row_bytes = extent[0] * value_bytes;
  const std::array<cuuint32_t, 2> box{kLineBytes / value_bytes, box_rows};
  const std::array<cuuint32_t, 2> strides{1, 1};
  CUtensorMap map{};
  const CUresult result = tensor_map_encoder()(
      &map, value_bytes == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 2,
      const_cast<void*>(p.x), extent.data(), &row_bytes, box.data(), strides.data(),
      CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
      CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (result != CUDA_SUCCESS) {
    throw Error(CHORD_CUDA_ERROR,
                fmt::format("mapping x for TMA: driver error {}", static_cast<int>(result)));
  }
  return map;
}

void set_operands(GemmParams& p, const GemmCall& gemm, const RoutedRows& rows) {
  p.x = gemm.x;
  p.row_scales = gemm.row_scales;
  p.out = static_cast<uint16_t*>(gemm.out);
  set_weights(p, gemm.weights);
  p.input_rows = rows.input_rows;
  p.output_rows = rows.output_rows;
  p.routing = rows.routing;
  if (!p.routing.gathers) {
    bind_context();
    const int bytes = value_bytes(row_type(gemm.weights));
    p.tall_boxes = map_activations(p, bytes, kTallBoxRows);
    p.short_boxes = map_activations(p, bytes, kShortBoxRows);
  }
}

void set_workspace(GemmParams& p, void* workspace, int device_sms) {
  auto* bytes = static_cast<uint8_t*>(workspace);
  p.queue = reinterpret_cast<uint32_t*>(bytes);
  p.arrivals = reinterpret_cast<uint32_t*>(bytes + WorkspaceLayout::kArrivalsOffset);
  p.partials = reinterpret_cast<float*>(bytes + WorkspaceLayout(device_sms, p.output_rows).partials_offset);
}

}  // namespace

size_t partials_bytes(const Schedule& schedule, int64_t output_rows, int device_sms) {
  if (schedule.stream_k == 0) return 0;
  return partials_bytes(device_sms * schedule.ctas_per_sm, schedule.block_m, schedule.block_n, output_rows);
}

void launch(const GemmCall& gemm, const RoutedRows& rows, const Schedule& schedule, const Target& target,
            Link link, void* partials) {
  const Problem problem = problem_of(CHORD_LAYOUT_INDEXED, gemm.weights);
  const Variant& variant = *variant_of(schedule, problem.format);
  const int kernel_set = kernel_set_for(gemm.weights);
  // Opening the device has loaded the first set. Packing loads the others, but not where weights are copied
  // to.
  if (kernel_set != 0) load_kernel_set_once(kernel_set, target.arch);
  GemmParams params{};
  params.link = link;
  params.batch_invariant = gemm.context.batch_invariant != 0;
  set_operands(params, gemm, rows);
  Schedule compiled = schedule;
  compiled.block_m = std::min(schedule.block_m, tallest_tile(variant, kKernelSets.at(kernel_set).general,
                                                             architecture(target.code_arch).has_wgmma));
  apply_schedule(params, compiled, problem, rows.expected_rows, target.arch,
                 target.sms_within(gemm.context.sm_limit));
  set_workspace(params, gemm.context.workspace, target.sms);
  if (partials != nullptr) params.partials = static_cast<float*>(partials);
  launch_kernel({.entry = entry_point(kernel_set, variant),
                 .blocks = params.work.ctas.value,
                 .threads = variant.threads(),
                 .shared_bytes = params.rings.shared_bytes,
                 .stream = gemm.context.stream,
                 .starts_early = link != Link::kAlone},
                &params);
}

}  // namespace chord
