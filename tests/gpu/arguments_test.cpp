// The argument checks that need a GPU. unit/arguments_test.cpp has the others.
#include "gpu/kernels.hpp"
#include "harness.hpp"

namespace chord {
namespace {

CHORD_FOR_EACH_ENCODING(Arguments);

TEST_P(Arguments, ARefusedCallNamesTheArgumentAndLaunchesNothing) {
  const DeviceWeights weights(2, 16, k_from(64), 1, bare_under_test());
  Gemm gemm(weights, plan_of(routing_of_counts({3, 4})));
  poison_output(gemm.operands);
  std::vector<uint64_t> host(1 << 16);
  Schedule too_deep = each_kernel(2).front();
  too_deep.stages = 16;
  const auto expect_refused = [&](const char* message, const std::function<void(GemmCall&)>& spoil) {
    GemmCall call = gemm.operands.gemm();
    spoil(call);
    EXPECT_EQ(gemm.plan.call(call), CHORD_INVALID_ARGUMENT) << message;
    EXPECT_THAT(chord_last_error(), testing::HasSubstr(message));
  };
  expect_refused("x is not in GPU memory", [&](GemmCall& call) { call.x = host.data(); });
  expect_refused("out is not in GPU memory", [&](GemmCall& call) { call.out = host.data(); });
  expect_refused("weights.data is not in GPU", [&](GemmCall& call) { call.weights.data = host.data(); });
  expect_refused("not aligned to 16", [&](GemmCall& call) { call.x = gemm.operands.x.data<Bits16>() + 1; });
  expect_refused("k is 48", [](GemmCall& call) { call.weights.k = 48; });
  expect_refused("shared memory", [&](GemmCall& call) { call.context.schedule = &too_deep; });

  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  EXPECT_THAT(gemm.operands.out.download<uint8_t>(), testing::Each(kPoisonByte));
}

TEST_P(Arguments, TheRoutingCheckRefusesToBeCaptured) {
  const DeviceWeights weights(2, 16, k_from(64), 1, bare_under_test());
  const Gemm gemm(weights, plan_of(routing_of_counts({3, 4})));
  GemmCall call = gemm.operands.gemm();
  call.context.check_routing = 1;
  EXPECT_THAT([&] { captured(gemm.plan, call); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("check_routing")));
}

}  // namespace
}  // namespace chord
