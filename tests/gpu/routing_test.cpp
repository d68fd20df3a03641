// Routing that is odd but legal, and routing that is out of range.
#include <numeric>

#include "gpu/kernels.hpp"
#include "harness.hpp"

namespace chord {
namespace {

using testing::HasSubstr;

CHORD_FOR_EACH_ENCODING(Routes);
using IndexedRoutes = GpuTest;
using GroupedRoutes = GpuTest;

constexpr Bits16 kNan = 0x7fc0;
const int kK = k_from(2080);

void set_rows_to_nan(Gemm& gemm, const std::function<bool(int)>& chosen) {
  std::vector<Bits16> x = gemm.operands.x.download<Bits16>();
  for (int row = 0; row < gemm.plan.host().input_rows(); ++row) {
    if (chosen(row)) std::fill_n(x.begin() + int64_t{row} * kK, kK, kNan);
  }
  gemm.set_input_row(0, x);
}

void drop_block(Plan& plan, int block) {
  for (int slot = block * plan.block_size; slot < (block + 1) * plan.block_size; ++slot) {
    if (plan.sorted_ids[slot] < plan.output_rows()) plan.expert_of_row[plan.sorted_ids[slot]] = -1;
  }
}

TEST_P(Routes, NanRowsSpoilNoOtherRow) {
  Routing routing = draw_routing({Traffic::kBalanced, 8, 8, 16, 16, 0});
  std::fill(routing.expert_of_route.begin() + 40, routing.expert_of_route.end(), 0);
  const DeviceWeights weights(16, 264, kK, 1, bare_under_test());
  Gemm gemm(weights, plan_of(routing));
  const Plan& plan = gemm.plan.host();
  const std::vector<int> expert_zero = plan.rows_of_experts()[0];
  const auto is_padding_token = [&](int row) {
    return std::count(expert_zero.end() - 24, expert_zero.end(), row) != 0;
  };

  const std::vector<Bits16> finite = gemm.operands.x.download<Bits16>();
  for (const Schedule& schedule : each_kernel(16)) {
    gemm.set_input_row(0, finite);
    gemm.run(running(schedule));
    const std::vector<Bits16> before = gemm.output();
    set_rows_to_nan(gemm, [&](int row) { return is_padding_token(row * plan.top_k); });
    gemm.expect_right({schedule});
    const std::vector<Bits16> after = gemm.output();
    for (size_t i = 0; i < before.size(); ++i) {
      ASSERT_EQ(before[i] == after[i], !is_padding_token(static_cast<int>(i / 264))) << name_of(schedule);
    }
  }
}

TEST_P(Routes, EveryRouteOnOneExpert) {
  const DeviceWeights weights(4, 264, kK, 1, bare_under_test());
  Gemm(weights, plan_of({4, 8, std::vector(512, 2), 512})).expect_each_kernel_right();
}

TEST_P(Routes, NoRowsIsSuccessEagerAndInAGraph) {
  const DeviceWeights weights(4, 264, kK, 1, bare_under_test());
  Gemm gemm(weights, plan_of(routing_of_counts({3, 0, 5, 1})));

  const DevicePlan no_tokens(plan_of({4, 8, {}, 0}));
  const GemmCall nulls{weights.packed(), nullptr, nullptr, context_of({}, {})};
  EXPECT_EQ(no_tokens.call(nulls), CHORD_OK);
  captured(no_tokens, nulls).replay();

  Plan all_remote = gemm.plan.host();
  std::ranges::fill(all_remote.expert_of_row, -1);
  std::ranges::fill(all_remote.labels, -1);
  std::ranges::fill(all_remote.bounds, 0);
  all_remote.num_tokens_padded = 0;
  const Plan busy = gemm.plan.host();
  gemm.plan.replace(all_remote);
  gemm.expect_each_kernel_right();
  captured(gemm.plan, gemm.operands.gemm()).replay();
  EXPECT_EQ(gemm.fault(), "");
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);

  gemm.plan.replace(busy);
  gemm.expect_each_kernel_right();
}

TEST_F(IndexedRoutes, SkippedAndEmptyBlocksLeaveTheirRowsUntouched) {
  const DeviceWeights weights(4, 264, kK, 1, bare_under_test());
  Plan plan = make_plan(routing_of_counts({24, 8, 40, 12}), Encoding::kSortedIds, {.block_size = 8});
  for (const int block : {1, 3, 10}) {  // inside an expert's run, a whole expert, and the last
    drop_block(plan, block);
    plan.labels[block] = -1;
  }
  for (const int block : {5, 8}) {  // all padding: inside a run, and at its end
    drop_block(plan, block);
    std::fill_n(plan.sorted_ids.begin() + int64_t{block} * 8, 8, plan.output_rows());
  }
  Gemm(weights, plan).expect_each_kernel_right();

  std::ranges::fill(plan.labels, -1);
  std::ranges::fill(plan.expert_of_row, -1);
  Gemm(weights, plan).expect_each_kernel_right();
}

TEST_F(IndexedRoutes, NothingPastTheCountIsTrusted) {
  const DeviceWeights weights(4, 264, kK, 1, bare_under_test());
  Plan plan = make_plan(routing_of_counts({1, 9, 0, 17}), Encoding::kSortedIds, {.block_size = 16});
  std::fill(plan.labels.begin() + plan.num_tokens_padded / 16, plan.labels.end(), 2);
  std::fill(plan.sorted_ids.begin() + plan.num_tokens_padded, plan.sorted_ids.end(), 0);
  Gemm(weights, plan).expect_each_kernel_right();
}

TEST_F(IndexedRoutes, AnExpertsBlocksNeedNotBeAdjacent) {
  const DeviceWeights weights(2, 264, kK, 1, bare_under_test());
  Plan plan = make_plan(routing_of_counts({13, 16}), Encoding::kSortedIds, {.block_size = 8});
  std::swap(plan.labels[1], plan.labels[2]);
  std::swap_ranges(&plan.sorted_ids[8], &plan.sorted_ids[16], &plan.sorted_ids[16]);
  Gemm(weights, plan).expect_each_kernel_right();
}

TEST_F(IndexedRoutes, EveryAlignerBlockGivesTheSameBits) {
  const DeviceWeights weights(6, 264, kK, 1, bare_under_test());
  const Routing routing = draw_routing({Traffic::kSkewed, 300, 2, 12, 6, 1});
  Gemm first(weights, make_plan(routing, Encoding::kSortedIds, {.block_size = 8}));
  first.run();
  EXPECT_EQ(first.fault(), "");
  for (int block = 16; block <= CHORD_MAX_ALIGNER_BLOCK; block += 8) {
    Gemm other(weights, make_plan(routing, Encoding::kSortedIds, {.block_size = block}));
    other.run();
    EXPECT_TRUE(other.output() == first.output()) << block;
  }
}

TEST_F(GroupedRoutes, ContiguousStoresNothingPastAnExpertsEnd) {
  const DeviceWeights weights(4, 264, kK, 1, bare_under_test());
  for (const Encoding encoding : {Encoding::kMIndices, Encoding::kOffsets32, Encoding::kOffsets64}) {
    Plan plan = make_plan(routing_of_counts({1, 0, 129, 0}), encoding);
    if (encoding == Encoding::kMIndices) plan.expert_of_row.insert(plan.expert_of_row.begin() + 128, 128, -1);
    plan.expert_of_row.insert(plan.expert_of_row.end(), 10240, -1);
    if (encoding == Encoding::kMIndices) plan.labels = plan.expert_of_row;
    Gemm gemm(weights, plan);
    set_rows_to_nan(gemm, [&](int row) { return plan.expert_of_row[row] < 0; });
    gemm.expect_each_kernel_right();
  }
}

TEST_F(GroupedRoutes, MaskedStaysInsideEachExpertsRows) {
  const DeviceWeights weights(6, 264, kK, 1, bare_under_test());
  Gemm(weights, make_plan(routing_of_counts({8, 0, 1, 7, 0, 0}), Encoding::kMaskedM, {.max_m = 8}))
      .expect_each_kernel_right();

  Plan plan = make_plan(routing_of_counts({1, 256, 0, 2, 1, 0}), Encoding::kMaskedM, {.max_m = 256});
  plan.expected_rows = 1;
  Gemm gemm(weights, plan);
  gemm.run();
  EXPECT_EQ(gemm.fault(), "");
}

/// Each way to spoil one value of a plan, with the position that the routing check must name.
std::vector<std::pair<Plan, std::string>> spoiled(const Plan& plan) {
  std::vector<std::pair<Plan, std::string>> plans;
  const auto add = [&](const char* position) -> Plan& { return plans.emplace_back(plan, position).first; };
  for (const int value : {INT32_MIN, -2, 100000, INT32_MAX}) {
    if (plan.encoding == Encoding::kSortedIds) {
      add("expert_ids[1]").labels[1] = value;
      add("num_tokens_padded[0]").num_tokens_padded = value;
      if (value < 0) add("sorted_ids[2]").sorted_ids[2] = value;
    } else if (plan.encoding == Encoding::kMIndices) {
      add("m_indices[130]").labels[130] = value;
    } else {
      add(plan.encoding == Encoding::kMaskedM ? "masked_m[1]" : "offsets[1]").bounds[1] = value;
    }
  }
  if (plan.encoding == Encoding::kOffsets64) add("offsets[3]").bounds[3] = int64_t{1} << 32;
  if (plan.encoding == Encoding::kOffsets32) add("offsets[2]").bounds[2] = 1;
  return plans;
}

TEST_P(Routes, ValuesOutOfRangeAreHarmlessAndTheCheckNamesThem) {
  const DeviceWeights weights(3, 264, kK, 1, bare_under_test());
  const Plan good = plan_of(routing_of_counts({5, 20, 9}));
  Gemm gemm(weights, good);
  GemmCall checked = gemm.operands.gemm();
  checked.context.check_routing = 1;
  for (const auto& [plan, position] : spoiled(good)) {
    gemm.plan.replace(plan);
    for (const Schedule& schedule : each_kernel(3)) gemm.run(running(schedule));
    ASSERT_EQ(cudaDeviceSynchronize(), cudaSuccess) << position;
    EXPECT_TRUE(gemm.operands.out.guards_intact()) << position;
    EXPECT_EQ(gemm.plan.call(checked), CHORD_INVALID_ARGUMENT);
    EXPECT_THAT(chord_last_error(), HasSubstr(position));
  }
  gemm.plan.replace(good);
  poison_output(gemm.operands);
  EXPECT_EQ(gemm.plan.call(checked), CHORD_OK);
  EXPECT_EQ(gemm.fault(), "");
}

}  // namespace
}  // namespace chord
