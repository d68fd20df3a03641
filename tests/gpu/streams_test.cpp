// Graphs, concurrent streams, and results that must repeat bit for bit.
#include "harness.hpp"
#include "helpers.hpp"

namespace chord {
namespace {

CHORD_FOR_EACH_ENCODING(Streams);

Routing routing_of(int tokens, uint64_t seed) {
  return draw_routing({Traffic::kSkewed, tokens, 4, 8, 8, seed});
}

TEST_P(Streams, StreamKFinishesWhileOtherWorkHoldsSms) {
  const DeviceWeights weights(8, 512, 7168, 1, bare_under_test());
  Gemm gemm(weights, plan_of(routing_of(16, 1)));
  const GpuCheck reference(gemm.operands, gemm.plan.host());
  void* memory = nullptr;
  check_cuda(cudaMallocHost(&memory, sizeof(Hold)), "allocating");
  const std::unique_ptr<Hold, decltype(&cudaFreeHost)> hold(static_cast<Hold*>(memory), &cudaFreeHost);
  const Stream other;
  const Stream own;
  for (const Schedule& schedule : each_kernel(8)) {
    poison_output(gemm.operands);
    ASSERT_EQ(cudaDeviceSynchronize(), cudaSuccess);
    hold->started = 0;
    hold->release = 0;
    hold->timed_out = 0;
    hold_sms(20, hold.get(), other.get());
    ASSERT_EQ(cudaGetLastError(), cudaSuccess);
    while (hold->started == 0) {
    }
    GemmCall call = gemm.operands.gemm(running(schedule));
    call.context.stream = own.get();
    check(gemm.plan.call(call));
    own.wait();
    ASSERT_EQ(int{hold->timed_out}, 0) << name_of(schedule);
    hold->release = 1;
    EXPECT_EQ(reference.fault(gemm.operands), "") << name_of(schedule);
  }
}

TEST_P(Streams, TwoStreamsGiveTheSerialResults) {
  const DeviceWeights weights(8, 1024, 2048, 1, bare_under_test());
  const std::vector<Schedule> schedules = each_kernel(8);
  std::array gemms{Gemm(weights, plan_of(routing_of(5, 1))), Gemm(weights, plan_of(routing_of(400, 2)))};
  const std::array<Stream, 2> streams;
  const int calls_each = 5000 / static_cast<int>(schedules.size()) + 1;
  for (const Schedule& schedule : schedules) {
    std::vector<std::vector<Bits16>> serial;
    for (Gemm& gemm : gemms) {
      gemm.run(running(schedule));
      serial.push_back(gemm.output());
      poison_output(gemm.operands);
    }
    ASSERT_EQ(cudaDeviceSynchronize(), cudaSuccess);
    for (int i = 0; i < 2 * calls_each; ++i) {
      GemmCall call = gemms.at(i % 2).operands.gemm(running(schedule));
      call.context.stream = streams.at(i % 2).get();
      check(gemms.at(i % 2).plan.call(call));
    }
    ASSERT_EQ(cudaDeviceSynchronize(), cudaSuccess);
    EXPECT_TRUE(gemms[0].output() == serial[0] && gemms[1].output() == serial[1]) << name_of(schedule);
  }
}

TEST_P(Streams, AGraphFollowsNewWeightsAndRouting) {
  DeviceWeights weights(8, 512, 2048, 1, bare_under_test());
  Gemm small(weights, plan_of(draw_routing({Traffic::kBalanced, 8, 4, 8, 8, 0}), {.max_m = 8}));
  Gemm large(weights, plan_of(routing_of(8192, 2)));
  GemmCall call = small.operands.gemm();
  call.context.workspace = large.operands.workspace.data();
  call.context.workspace_bytes = large.operands.workspace.bytes();
  const Graph graph = captured(small.plan, call);

  large.run();
  EXPECT_EQ(large.fault(), "");
  weights.randomise(2);
  const Plan next =
      plan_of({8, 4, routing_of_counts({8, 1, 2, 7, 3, 5, 4, 2}).expert_of_route, 32}, {.max_m = 8});
  ASSERT_NE(next.expert_of_row, small.plan.host().expert_of_row);
  small.plan.replace(next);
  poison_output(small.operands);
  graph.replay();
  EXPECT_EQ(small.fault(), "");
}

TEST_P(Streams, OneInputGivesTheSameBitsAHundredTimes) {
  const DeviceWeights weights(8, 512, 4096, 1, bare_under_test());
  Gemm gemm(weights, plan_of(routing_of(20, 1)));
  for (const Schedule& schedule : each_kernel(8)) {
    gemm.expect_right({schedule});
    const std::vector<Bits16> first = gemm.output();
    for (int i = 0; i < 100; ++i) {
      gemm.run(running(schedule));
      ASSERT_TRUE(gemm.output() == first) << name_of(schedule);
    }
  }
}

// At a tuned shape, so that the batch sizes resolve to different schedules.
TEST_P(Streams, BatchInvariantRowsIgnoreTheRestOfTheBatch) {
  constexpr int kExpert = 5;
  const DeviceWeights weights(48, 4096, 7168, 1, bare_under_test());
  Options options{};
  options.batch_invariant = true;
  std::vector<Bits16> token;
  std::vector<Bits16> expected;
  for (const int tokens : {1, 4, 64, 257, 4096}) {
    Routing routing = draw_routing({Traffic::kUniform, tokens, 2, 48, 48, 1});
    routing.expert_of_route.front() = routing.expert_of_route.back() = kExpert;
    Gemm gemm(weights, plan_of(routing));
    if (token.empty())
      token = gemm.operands.x.download<Bits16>(
          gemm.plan.host().rows_of_experts()[kExpert][0] / gemm.plan.host().top_k * size_t{7168}, 7168);
    const std::vector<int> rows = gemm.plan.host().rows_of_experts()[kExpert];
    for (const int row : {rows.front(), rows.back()}) gemm.set_input_row(row / gemm.plan.host().top_k, token);
    gemm.run(options);
    EXPECT_EQ(gemm.fault(), "");
    if (expected.empty()) expected = gemm.output_row(rows.front());
    for (const int row : {rows.front(), rows.back()}) EXPECT_TRUE(gemm.output_row(row) == expected) << tokens;
  }
}

}  // namespace
}  // namespace chord
