// chord_run_layer(), at a size that the GEMMs sort for themselves and at one that the sort kernel takes.
#include <algorithm>
#include <climits>
#include <cmath>
#include <random>

#include "gpu/layer_operands.hpp"
#include "harness.hpp"
#include "launch/layer_steps.hpp"
#include "support/files.hpp"
#include "support/recipes.hpp"

namespace chord {
namespace {

const LayerShape kShape{6, k_from(2080), k_from(288)};
constexpr int kTopK = 4;
constexpr Bits16 kNaN = 0x7fc0;

struct Layer {
  Layer(const LayerShape& shape, const Routing& host, int total_experts,
        const Recipe& recipe = gate_up_under_test())
      : routing(host, total_experts),
        operands(shape, recipe, cache, routing.tokens(), host.top_k),
        call(operands.call(routing)) {}

  std::vector<Bits16> run() {
    operands.poison();
    launch_layer(call);
    return operands.out.download<Bits16>();
  }

  void expect_right(const std::vector<Schedule>& schedules) {
    const GpuCheck reference = operands.gpu_check(routing);
    for (const Schedule& schedule : schedules) {
      call.context.schedule = call.context.down_schedule = &schedule;
      run();
      EXPECT_EQ(reference.fault(operands.out, operands.workspace), "") << name_of(schedule);
    }
    call.context.schedule = call.context.down_schedule = nullptr;
    run();
    EXPECT_EQ(reference.fault(operands.out, operands.workspace), "");
  }

  WeightCache cache;
  LayerRouting routing;
  LayerOperands operands;
  LayerCall call;
};

std::vector<Bits16> row_of(const std::vector<Bits16>& matrix, int row, int width = kShape.hidden) {
  return {matrix.begin() + row * width, matrix.begin() + (row + 1) * width};
}

class Layers : public GpuTest, public testing::WithParamInterface<int> {
 protected:
  static int tokens() { return GetParam(); }

  /// A quarter of the routes is remote.
  static Routing routing(uint64_t seed = 1) {
    return draw_routing({Traffic::kSkewed, tokens(), kTopK, 8, kShape.experts, seed});
  }
};
INSTANTIATE_TEST_SUITE_P(, Layers, testing::Values(16, 300), testing::PrintToStringParamName());

TEST_P(Layers, EachKernelMatchesBothReferences) {
  Layer layer(kShape, routing(), 8);
  layer.expect_right(each_kernel(kShape.experts));
  EXPECT_EQ(LayerCpuCheck(layer.operands, layer.routing, 16).fault(layer.operands), "");
}

TEST_P(Layers, EveryRouteMayNameOneExpert) {
  Routing repeated = routing();
  std::ranges::fill(repeated.expert_of_route, 5);
  std::vector<Schedule> schedules = each_kernel(kShape.experts);
  schedules.push_back(nearest_runnable({CHORD_MATH_MMA, 24, 128, 2, 1, 1, 1, 0},
                                       {CHORD_LAYOUT_LAYER, kShape.experts, 0, 0, bare_under_test().format},
                                       arch()));
  Layer(kShape, repeated, kShape.experts).expect_right(schedules);
}

TEST_P(Layers, IdsThatAreNotLocalAddNothingWhateverTheirWeight) {
  Routing host = routing();
  std::fill_n(host.expert_of_route.begin() + kTopK, kTopK, -1);
  Layer layer(kShape, host, kShape.experts);
  layer.expect_right({});
  const std::vector<Bits16> expected = layer.run();
  EXPECT_THAT(row_of(expected, 1), testing::Each(0));

  const std::array<int64_t, 6> strays{-1, INT_MIN, INT_MAX, int64_t{1} << 32, 6, 7};
  std::vector<int64_t> ids(host.expert_of_route.begin(), host.expert_of_route.end());
  for (size_t route = 0; route < ids.size(); ++route) {
    if (ids[route] >= 0) continue;
    ids[route] = strays.at(route % strays.size());
    layer.routing.weights.upload(std::vector{NAN}, route);
  }
  const DeviceBuffer wide_ids(ids);
  layer.call.topk_ids = nullptr;
  layer.call.topk_ids64 = wide_ids.data<int64_t>();
  EXPECT_TRUE(layer.run() == expected);

  const DeviceBuffer map(std::vector{0, 1, 2, 3, 4, 5, 6, -7});
  layer.call.expert_map = map.data<int32_t>();
  layer.call.global_experts = 8;
  EXPECT_TRUE(layer.run() == expected);
}

TEST_P(Layers, ARouterChoosesTheRoutesAndARowIsAdded) {
  for (const int experts : {8, 200, 384, 500, CHORD_MAX_EXPERTS}) {
    Layer layer(kShape, routing(), experts);
    // Route j of token t has the logit -j. Other experts are far behind.
    std::vector<float> logits(static_cast<size_t>(tokens()) * experts, -9);
    std::vector<int32_t> ids;
    for (int route = 0; route < tokens() * kTopK; ++route) {
      ids.push_back((experts - 1 + 3 * route) % experts);
      logits[route / kTopK * experts + ids.back()] = static_cast<float>(-(route % kTopK));
    }
    const DeviceBuffer on_gpu(logits);
    chord_router router{};
    router.size = sizeof(router);
    router.logits = on_gpu.data<float>();
    router.topk_ids = layer.routing.ids.data<int32_t>();
    router.topk_weights = layer.routing.weights.data<float>();
    router.unnormalized = 1;
    LayerCall call = layer.call;
    call.topk_ids = nullptr;
    call.topk_weights = nullptr;
    call.router = &router;
    const auto run = [&] {
      launch_layer(call);
      return layer.operands.out.download<Bits16>();
    };
    const std::vector<Bits16> routed = run();
    EXPECT_EQ(layer.routing.ids.download<int32_t>(), ids);
    EXPECT_FLOAT_EQ(layer.routing.weights.download<float>().back(), 1 / (1 + std::exp(kTopK - 1.0F)));
    EXPECT_TRUE(layer.run() == routed);

    const DeviceBuffer padding(std::vector<uint8_t>(tokens(), 1));
    router.padding = padding.data<uint8_t>();
    call.add = call.x;
    EXPECT_TRUE(run() == layer.operands.x.download<Bits16>());
  }
}

TEST_P(Layers, NoLocalRouteGivesZerosAndLeavesTheNextCallRight) {
  Routing remote = routing();
  std::ranges::fill(remote.expert_of_route, -1);
  Layer layer(kShape, remote, 8);
  EXPECT_THAT(layer.run(), testing::Each(0));
  layer.routing = LayerRouting(routing(), 8);
  layer.call = layer.operands.call(layer.routing);
  layer.expect_right({});
}

TEST_P(Layers, ANaNTokenSpoilsOnlyItsOwnRow) {
  Routing host = routing();
  host.expert_of_route[0] = 0;
  Layer layer(kShape, host, 8);
  const std::vector<Bits16> clean = layer.run();
  layer.operands.x.upload(std::vector(kShape.hidden, kNaN));
  const std::vector<Bits16> spoilt = layer.run();
  EXPECT_TRUE(std::isnan(from_bits(spoilt[0])));
  EXPECT_TRUE(std::equal(clean.begin() + kShape.hidden, clean.end(), spoilt.begin() + kShape.hidden));
}

// Each call overwrites the last one's input, so a launch that started too early would change the result.
TEST_P(Layers, AChainOfCallsInPlaceGivesTheSameBitsAsOneAtATime) {
  Layer layer(kShape, routing(), 8);
  const std::vector<Bits16> x = layer.operands.x.download<Bits16>();
  const LayerRouting other(routing(2), 8);
  for (const Schedule& schedule : each_kernel(kShape.experts)) {
    const auto chain = [&](bool waits) {
      layer.operands.x.upload(x);
      for (int i = 0; i < 4; ++i) {
        LayerCall call = layer.operands.call(i % 2 == 0 ? layer.routing : other);
        call.out = layer.operands.x.data();
        call.context.schedule = call.context.down_schedule = &schedule;
        launch_layer(call);
        if (waits) layer.operands.poison();
      }
      return layer.operands.x.download<Bits16>();
    };
    const std::vector<Bits16> expected = chain(true);
    ASSERT_TRUE(std::ranges::any_of(expected, [](Bits16 value) { return std::isnormal(from_bits(value)); }));
    for (int i = 0; i < 25; ++i) ASSERT_TRUE(chain(false) == expected) << name_of(schedule);
  }
}

TEST_P(Layers, AGraphFollowsNewRouting) {
  Layer layer(kShape, routing(), 8);
  const Graph graph([&](cudaStream_t stream) {
    layer.call.context.stream = stream;
    launch_layer(layer.call);
  });
  const LayerRouting next(routing(2), 8);
  layer.routing.ids.upload(next.ids.download<int32_t>());
  layer.operands.poison();
  graph.replay();
  EXPECT_EQ(layer.operands.gpu_check(next).fault(layer.operands.out, layer.operands.workspace), "");
}

TEST_P(Layers, AWorkspaceOneByteShortIsRefused) {
  Layer layer(kShape, routing(), 8);
  --layer.call.context.workspace_bytes;
  EXPECT_THAT([&] { layer.run(); }, fails_with("workspace_bytes"));
}

TEST_P(Layers, ReluSquaredNeedsNoGate) {
  if (std::getenv("CHORD_TEST_KERNELS") == nullptr) GTEST_SKIP() << "the plain kernels do not have it";
  Recipe recipe = bare_under_test();
  recipe.activation = kRelu2;
  Layer layer(kShape, routing(), 8, recipe);
  layer.expect_right(each_kernel(kShape.experts));
  EXPECT_EQ(LayerCpuCheck(layer.operands, layer.routing, 16).fault(layer.operands), "");
}

TEST_P(Layers, RowsThatAreFp8AlreadyGiveTheSameBits) {
  if (!bare_under_test().has_fp8_rows()) GTEST_SKIP() << "for FP8";
  Layer layer(kShape, routing(), 8);
  const std::vector<Bits16> expected = layer.run();
  const DeviceBuffer codes(layer.operands.x.bytes() / 2);
  const DeviceBuffer scales(sizeof(float) * tokens());
  chord_quantize_args args{sizeof(args),
                           layer.call.x,
                           nullptr,
                           codes.data(),
                           scales.data<float>(),
                           tokens(),
                           kShape.hidden,
                           0,
                           nullptr,
                           nullptr,
                           bare_under_test().reorders_rows() ? 1 : 0};
  check(chord_quantize_rows(&args, nullptr));
  layer.call.x = codes.data();
  layer.call.x_scale = scales.data<float>();
  layer.call.x_reordered = args.reorders;
  EXPECT_TRUE(layer.run() == expected);

  layer.call.x_reordered = args.reorders = 0;
  check(chord_quantize_rows(&args, nullptr));
  std::vector<float> repeated;
  for (const float scale : scales.download<float>())
    repeated.insert(repeated.end(), ceil_div(kShape.hidden, 128), scale);
  const DeviceBuffer group_scales(repeated);
  layer.call.x_scale = group_scales.data<float>();
  layer.call.x_scale_group = 128;
  EXPECT_TRUE(layer.run() == expected);
}

using Layering = GpuTest;

TEST_F(Layering, TheSortIsStableAtEverySize) {
  for (const auto& [tokens, top_k, total, local] :
       {std::tuple(65, 1, 3, 1), {257, 16, 2048, 1024}, {40000, 8, 384, 384}}) {
    const Routing host = draw_routing({Traffic::kSkewed, tokens, top_k, total, local, 1});
    Layer layer({local, k_from(32), k_from(32)}, host, total);
    const LayerScratch layout(layer.call);
    const DeviceBuffer scratch(layout.bytes);
    LayerSteps(layer.call, scratch.data(), current_device()).sort();
    std::vector<int64_t> offsets{0};
    std::vector<int> routes;
    for (const std::vector<int>& rows : layer.routing.plan(true).rows_of_experts()) {
      std::ranges::copy(rows, std::back_inserter(routes));
      offsets.push_back(std::ssize(routes));
    }
    EXPECT_TRUE(scratch.download<int64_t>(0, offsets.size()) == offsets) << tokens;
    EXPECT_TRUE(scratch.download<int>(layout.sorted_ids / sizeof(int), routes.size()) == routes) << tokens;
  }
}

// Small enough for racecheck. With three stages, the weights wait for the gathered rows.
TEST_F(Layering, ShortestRunThroughBothSorts) {
  std::vector<Schedule> schedules = each_kernel(3);
  std::erase_if(schedules, [](const Schedule& s) { return s.stream_k == 0; });
  for (Schedule& s : schedules) s.stages = std::min(s.stages, 3);
  for (const int tokens : {3, 33}) {
    Layer layer({3, 512, k_from(32)}, draw_routing({Traffic::kSkewed, tokens, 2, 8, 3, 1}), 8);
    layer.call.context.sm_limit = 1;
    layer.expect_right(schedules);
  }
}

TEST_F(Layering, RandomShapesAndRoutings) {
  std::mt19937 random(7);
  const auto from_one_to = [&](int most) { return static_cast<int>(1 + random() % most); };
  for (int round = 0; round < 40; ++round) {
    const LayerShape shape{from_one_to(round % 8 == 0 ? 1024 : 20), k_from(32 * from_one_to(40)),
                           k_from(32 * from_one_to(12))};
    Routing host{shape.experts, from_one_to(CHORD_MAX_TOP_K), {}, 0};
    host.expert_of_route.resize(static_cast<size_t>(host.top_k) * from_one_to(round % 2 == 0 ? 8 : 200));
    for (int& expert : host.expert_of_route) expert = from_one_to(shape.experts + 1) - 2;
    SCOPED_TRACE(round);
    const std::vector<Schedule> schedules = each_kernel(shape.experts);
    Layer(shape, host, shape.experts + round % 3).expect_right({schedules[round % schedules.size()]});
  }
}

TEST_F(Layering, KimisShapesMatchBothReferences) {
  for (const LayerShape& shape : {LayerShape{48, 7168, 2048}, LayerShape{384, 7168, 256}}) {
    for (const int tokens : {8, 2048}) {
      Layer layer(shape, draw_routing({Traffic::kUniform, tokens, 8, 384, shape.experts, 1}), 384);
      layer.expect_right({});
      EXPECT_EQ(LayerCpuCheck(layer.operands, layer.routing, 3).fault(layer.operands), "");
    }
  }
}

TEST_F(Layering, BatchInvariantTokensIgnoreTheRestOfTheBatch) {
  constexpr LayerShape kTp8{384, 7168, 256};
  std::vector<Bits16> token;
  std::vector<Bits16> expected;
  for (const int tokens : {1, 4, 64, 257, 4096}) {
    Routing host = draw_routing({Traffic::kUniform, tokens, 8, 384, 384, 1});
    std::copy_n(host.expert_of_route.begin(), 8, host.expert_of_route.end() - 8);
    Layer layer(kTp8, host, 384);
    if (token.empty()) token = layer.operands.x.download<Bits16>();
    for (const size_t row : {0, tokens - 1}) {
      layer.operands.x.upload(token, row * kTp8.hidden);
      layer.routing.weights.upload(layer.routing.weights.download<float>(0, 8), row * 8);
    }
    layer.call.context.batch_invariant = 1;
    const std::vector<Bits16> out = layer.run();
    if (expected.empty()) expected = out;
    for (const int row : {0, tokens - 1}) EXPECT_TRUE(row_of(out, row, kTp8.hidden) == expected) << tokens;
  }
}

}  // namespace
}  // namespace chord
