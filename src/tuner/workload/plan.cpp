#include "workload/plan.hpp"

#include <algorithm>

#include "formats/layout.hpp"

namespace chord {
namespace {

constexpr int kMIndicesAlignment = 128;

/// As vLLM's moe_align_block_size with remote routes dropped, over-allocation included.
void align_blocks(Plan& plan) {
  const auto padding = static_cast<int32_t>(plan.output_rows());
  const auto rows_of = plan.rows_of_experts();
  for (int expert = 0; expert < plan.experts; ++expert) {
    std::ranges::copy(rows_of[expert], std::back_inserter(plan.sorted_ids));
    plan.sorted_ids.resize(round_up(static_cast<int>(plan.sorted_ids.size()), plan.block_size), padding);
    plan.labels.resize(plan.sorted_ids.size() / plan.block_size, expert);
  }
  plan.num_tokens_padded = static_cast<int32_t>(plan.sorted_ids.size());
  const int capacity = padding + plan.experts * (plan.block_size - 1);
  plan.sorted_ids.resize(capacity, padding);
  plan.labels.resize(ceil_div(capacity, plan.block_size), -1);
}

/// Lays the experts' rows one after another, each taking `room(count)` rows.
template <class Room>
void group_rows(Plan& plan, const std::vector<int>& counts, Room room) {
  for (int expert = 0; expert < plan.experts; ++expert) {
    plan.expert_of_row.insert(plan.expert_of_row.end(), counts[expert], expert);
    plan.expert_of_row.insert(plan.expert_of_row.end(), room(counts[expert]) - counts[expert], -1);
  }
}

}  // namespace

const char* name_of(Encoding encoding) {
  constexpr std::array kNames{"sorted_ids", "m_indices", "offsets32", "offsets64", "masked_m"};
  return kNames.at(static_cast<size_t>(encoding));
}

Encoding usual_encoding(chord_layout layout) {
  constexpr std::array kUsual{Encoding::kSortedIds, Encoding::kOffsets64, Encoding::kMaskedM,
                              Encoding::kSortedIds};
  return kUsual.at(layout);
}

std::vector<std::vector<int>> Plan::rows_of_experts() const {
  std::vector<std::vector<int>> rows(experts);
  for (int row = 0; row < output_rows(); ++row) {
    if (expert_of_row[row] >= 0) rows.at(expert_of_row[row]).push_back(row);
  }
  return rows;
}

Plan make_plan(const Routing& routing, Encoding encoding, const PlanOptions& options) {
  Plan plan;
  plan.encoding = encoding;
  plan.experts = routing.experts;
  plan.expected_rows = routing.expected_rows;
  const std::vector<int> counts = routing.counts();
  if (encoding == Encoding::kSortedIds) {
    plan.top_k = options.input_per_route ? 1 : routing.top_k;
    plan.expert_of_row = routing.expert_of_route;
    plan.block_size = options.block_size != 0 ? options.block_size
                                              : chord_indexed_block_size(plan.experts, plan.expected_rows);
    align_blocks(plan);
  } else if (encoding == Encoding::kMIndices) {
    group_rows(plan, counts, [](int count) { return round_up(count, kMIndicesAlignment); });
    plan.labels = plan.expert_of_row;
  } else if (encoding == Encoding::kMaskedM) {
    const int max_m = options.max_m != 0 ? options.max_m : round_up(std::ranges::max(counts), 8);
    group_rows(plan, counts, [&](int /*count*/) { return max_m; });
    plan.bounds.assign(counts.begin(), counts.end());
  } else {
    group_rows(plan, counts, [](int count) { return count; });
    plan.bounds = {0};
    for (const int count : counts) plan.bounds.push_back(plan.bounds.back() + count);
  }
  return plan;
}

}  // namespace chord
