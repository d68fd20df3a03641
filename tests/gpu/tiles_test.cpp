// The edges of tiles and of the pipeline.
#include <map>
#include <random>

#include "harness.hpp"
#include "search/space.hpp"

namespace chord {
namespace {

CHORD_FOR_EACH_ENCODING(Tiles);

TEST_P(Tiles, EveryCandidateAtTheEdgesOfItsTile) {
  for (const int k : {k_from(64), 256, k_from(1696)}) {  // one step; resident activations; 13.25 steps
    const DeviceWeights weights(5, 520, k, 1, bare_under_test());
    std::map<int, std::vector<Schedule>> by_height;
    const Problem problem{CHORD_LAYOUT_INDEXED, 5, 520, k, weights.recipe().format};
    for (const Schedule& s : unpruned_candidates(problem, 1, arch())) {
      by_height[s.block_m].push_back(s);
      std::ranges::copy(variations(s, problem, arch()), std::back_inserter(by_height[s.block_m]));
    }
    for (const auto& [m, schedules] : by_height) {
      SCOPED_TRACE(k);
      Gemm(weights, plan_of(routing_of_counts({0, 1, m - 1, m, m + 1}))).expect_right(schedules);
    }
  }
}

TEST_P(Tiles, EveryWidthOfEveryKernel) {
  std::vector<int> counts;
  for (int rows = 5; rows < 192; rows += kRowGroup) counts.push_back(rows);
  const DeviceWeights weights(static_cast<int>(counts.size()), 264, k_from(2080), 2, bare_under_test());
  Gemm gemm(weights, plan_of(routing_of_counts(counts)));
  gemm.expect_each_kernel_right();
  EXPECT_EQ(CpuCheck(gemm.operands, gemm.plan.host(), 4, 8).fault(gemm.operands), "");
}

TEST_P(Tiles, FewSmsWorkThroughTheQueue) {
  for (const int k : {256, k_from(2080)}) {
    const DeviceWeights weights(5, 1544, k, 3, bare_under_test());
    std::vector<Schedule> schedules = each_kernel(5);
    for (Schedule& s : schedules) {
      s.panels_per_item = k == 256 ? 3 : 1;
      s.stages = 2;
    }
    Gemm(weights, plan_of(routing_of_counts({70, 0, 3, 200, 17}))).expect_right(schedules, 3);
  }
}

// Small enough for racecheck: the stage and job rings wrap, items are claimed, and a unit is split.
TEST_P(Tiles, ShortestRunThroughEveryHandshake) {
  for (const int k : {256, k_from(2080)}) {
    const DeviceWeights weights(5, k == 256 ? 520 : 8, k, 3, bare_under_test());
    std::vector<Schedule> schedules = each_kernel(5);
    std::erase_if(schedules, [](const Schedule& s) { return s.stream_k == 0; });
    for (Schedule& s : schedules) {
      s.panels_per_item = k == 256 ? 3 : 1;
      s.stages = 2;
    }
    // The first is a small batch, and the second needs the expert table.
    Routing routing = routing_of_counts(k == 256 ? std::vector{1, 9, 2, 1, 1} : std::vector{2, 0, 9, 0, 1});
    if (k != 256) routing.expert_of_route.resize(100, -1);
    Gemm(weights, plan_of(routing)).expect_right(schedules, k == 256 ? 1 : 2);
  }
}

TEST_P(Tiles, RandomShapesRoutingsAndSchedules) {
  std::mt19937 random(20261225 + static_cast<int>(GetParam()));
  const auto between = [&](int low, int high) { return low + static_cast<int>(random() % (high - low + 1)); };
  for (int round = 0; round < 40; ++round) {
    const bool many = round % 10 == 0;
    const int experts = many ? between(1000, CHORD_MAX_EXPERTS) : between(1, 40);
    const int total = experts * between(1, 3);
    const Draw draw{round % 2 == 0 ? Traffic::kUniform : Traffic::kSkewed,
                    between(1, round % 3 == 0 ? 8 : 300),
                    between(1, std::min(total, CHORD_MAX_TOP_K)),
                    total,
                    experts,
                    random()};
    const DeviceWeights weights(experts, 8 * between(1, many ? 20 : 150),
                                k_from(32 * between(1, many ? 10 : 70)), round, bare_under_test());
    std::vector<Schedule> schedules = each_kernel(experts);
    for (Schedule& s : schedules) {
      s.block_m = kRowGroup * between(1, s.block_m / kRowGroup);
      s.stages = between(
          2, deepest_stages(
                 s, {CHORD_LAYOUT_INDEXED, experts, 0, weights.packed().k, weights.recipe().format}, arch()));
      s.panels_per_item = between(1, 10);
    }
    SCOPED_TRACE(fmt::format("round {}: {} experts of {} x {}, {} tokens", round, experts, weights.packed().n,
                             weights.packed().k, draw.tokens));
    Gemm gemm(weights, plan_of(draw_routing(draw), {.block_size = 8 * between(1, round % 3 == 0 ? 4 : 32)}));
    gemm.expect_right(schedules, between(0, 1) * between(1, 40));
    gemm.run();
    EXPECT_EQ(gemm.fault(), "");
  }
}

TEST_P(Tiles, TheReportedWorkspaceIsEnoughAndOneByteLessIsRefused) {
  const DeviceWeights weights(4, 4096, 2048, 4, bare_under_test());
  for (int tokens = 1; tokens <= 16; ++tokens) {
    Gemm gemm(weights, plan_of(draw_routing({Traffic::kUniform, tokens, 2, 4, 4, 1})));
    gemm.expect_each_kernel_right();
    GemmCall call = gemm.operands.gemm();
    --call.context.workspace_bytes;
    EXPECT_EQ(gemm.plan.call(call), CHORD_INVALID_ARGUMENT);
    EXPECT_THAT(chord_last_error(), testing::HasSubstr("workspace_bytes"));
  }
}

TEST_P(Tiles, GatedWeightsGiveTheActivationAtEveryWidth) {
  std::vector<int> counts;
  for (int rows = 1; rows <= 185; rows += 8) counts.push_back(rows);
  const DeviceWeights weights(static_cast<int>(counts.size()), 528, k_from(2080), 1, gate_up_under_test());
  Gemm gemm(weights, plan_of(routing_of_counts(counts)));
  gemm.expect_each_kernel_right();
  EXPECT_EQ(CpuCheck(gemm.operands, gemm.plan.host(), 3, 4).fault(gemm.operands), "");
}

}  // namespace
}  // namespace chord
