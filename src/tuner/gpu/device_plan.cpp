#include "gpu/device_plan.hpp"

#include "served/weights.hpp"

namespace chord {

DevicePlan::DevicePlan(Plan plan)
    : sorted_ids_(plan.sorted_ids.size() * sizeof(int32_t)),
      num_tokens_padded_(sizeof(int32_t)),
      labels_(plan.labels.size() * sizeof(int32_t)),
      bounds_(plan.bounds.size() *
              (plan.encoding == Encoding::kOffsets64 ? sizeof(int64_t) : sizeof(int32_t))) {
  replace(std::move(plan));
}

void DevicePlan::replace(Plan plan) {
  plan_ = std::move(plan);
  sorted_ids_.upload(plan_.sorted_ids);
  num_tokens_padded_.upload(std::vector{plan_.num_tokens_padded});
  labels_.upload(plan_.labels);
  if (plan_.encoding == Encoding::kOffsets64) {
    bounds_.upload(plan_.bounds);
  } else {
    bounds_.upload(std::vector<int32_t>(plan_.bounds.begin(), plan_.bounds.end()));
  }
}

chord_status DevicePlan::call(const GemmCall& gemm) const {
  const auto run = [&](auto layout, const auto& routing) {
    chord_gemm_args args{sizeof(args), gemm.x,  gemm.out,        nullptr,
                         nullptr,      nullptr, gemm.row_scales, reorders_rows(gemm.weights) ? 1 : 0};
    args.*layout = &routing;
    return chord_run_gemm(&gemm.weights, &args, &gemm.context);
  };
  if (plan_.encoding == Encoding::kSortedIds) {
    const chord_indexed_routing routing{.tokens = plan_.input_rows(),
                                        .top_k = plan_.top_k,
                                        .block_size = plan_.block_size,
                                        .sorted_ids = sorted_ids_.data<int32_t>(),
                                        .sorted_ids_count = std::ssize(plan_.sorted_ids),
                                        .expert_ids = labels_.data<int32_t>(),
                                        .expert_ids_count = std::ssize(plan_.labels),
                                        .num_tokens_padded = num_tokens_padded_.data<int32_t>(),
                                        .expected_rows = plan_.expected_rows};
    return run(&chord_gemm_args::indexed, routing);
  }
  if (plan_.encoding == Encoding::kMaskedM) {
    const chord_masked_routing routing{
        .max_m = plan_.output_rows() / plan_.experts,
        .masked_m = bounds_.data<int32_t>(),
        .expected_m = (plan_.expected_rows + plan_.experts - 1) / plan_.experts};
    return run(&chord_gemm_args::masked, routing);
  }
  const chord_contiguous_routing routing{
      .rows = plan_.output_rows(),
      .m_indices = labels_.data<int32_t>(),
      .offsets32 = plan_.encoding == Encoding::kOffsets32 ? bounds_.data<int32_t>() : nullptr,
      .offsets64 = plan_.encoding == Encoding::kOffsets64 ? bounds_.data<int64_t>() : nullptr,
      .expected_rows = plan_.expected_rows};
  return run(&chord_gemm_args::contiguous, routing);
}

}  // namespace chord
