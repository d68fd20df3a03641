// The C API refuses these before it looks for a GPU.
#include <cstring>

#include "api/routing_check.hpp"
#include "launch/device.hpp"
#include "launch/layer_steps.hpp"
#include "support/files.hpp"
#include "workload/recipe.hpp"

namespace chord {
namespace {

using testing::HasSubstr;

template <class Struct>
Struct sized() {
  Struct empty{};
  empty.size = sizeof(Struct);
  return empty;
}

chord_packed packed_at(void* data, size_t bytes, int experts, int n, int k, bool gated = false) {
  chord_packed weights = Recipe{kInt4, gated}.packed(experts, n, k);
  weights.data = data, weights.bytes = bytes;
  return weights;
}

class Arguments : public testing::Test {
 protected:
  static void expect_refused(chord_status status, const char* message) {
    EXPECT_EQ(status, CHORD_INVALID_ARGUMENT) << message;
    EXPECT_THAT(chord_last_error(), HasSubstr(message));
  }

  static chord_status size_of(int experts, int n, int k, size_t* bytes) {
    const chord_packed shape = Recipe{}.packed(experts, n, k);
    return chord_packed_size(&shape, bytes);
  }

  static chord_status pack(const chord_packed* weights, const void* codes, const void* scales, int group,
                           bool in_words) {
    auto source = sized<chord_source>();
    source.codes = codes, source.scales = scales, source.group_size = group,
    source.in_words = in_words ? 1 : 0;
    return chord_pack(weights, &source, nullptr);
  }

  struct Gemm {
    chord_packed weights;
    chord_gemm_args args = sized<chord_gemm_args>();
    chord_context context = sized<chord_context>();

    Gemm(const chord_packed& packed, void* x, void* out, void* workspace) : weights(packed) {
      args.x = x, args.out = out, context.workspace = workspace;
    }

    template <class Routing>
    chord_status run(const Routing* chord_gemm_args::*layout, const Routing* routing) const {
      chord_gemm_args routed = args;
      routed.*layout = routing;
      return chord_run_gemm(&weights, &routed, &context);
    }
  };

  alignas(16) std::array<int32_t, 8> memory{};
  Gemm gemm{packed_at(memory.data(), 18432, 1, 8, 32), memory.data(), memory.data(), memory.data()};
  chord_indexed_routing indexed{1, 1, 8, memory.data(), 8, memory.data(), 1, memory.data(), 0};
};

TEST_F(Arguments, ShapesPastTheLimitsAreRefusedWithTheNumbers) {
  size_t bytes = 0;
  EXPECT_EQ(size_of(1024, 8, 32, &bytes), CHORD_OK);
  EXPECT_EQ(bytes, 1024U * 18432);
  expect_refused(size_of(1025, 8, 32, &bytes), "experts is 1025, but must be from 1 to 1024");
  expect_refused(size_of(1, 12, 32, &bytes), "n is 12, but must be a multiple of 8");
  expect_refused(size_of(1, 8, 176, &bytes), "k is 176, but must be a multiple of 32");
  expect_refused(size_of(1, 8, 32, nullptr), "bytes is null");
  expect_refused(chord_workspace_bytes(1, 33, &bytes), "top_k is 33, but must be from 1 to 32");
  expect_refused(chord_workspace_bytes(INT64_MAX, 8, &bytes), "must be from 0 to 1048576");
}

TEST_F(Arguments, PackingNamesTheArgument) {
  expect_refused(pack(&gemm.weights, memory.data(), memory.data(), 16, true), "group_size is 16");
  expect_refused(pack(&gemm.weights, memory.data(), memory.data(), 64, true), "k is 32, which splits");
  expect_refused(pack(&gemm.weights, nullptr, memory.data(), 32, false), "codes is null");
  expect_refused(pack(nullptr, nullptr, nullptr, 32, false), "weights is null");
}

TEST_F(Arguments, AGemmNamesTheArgument) {
  const auto expect = [&](const char* message,
                          const std::function<void(Gemm&, chord_indexed_routing&)>& spoil) {
    Gemm call = gemm;
    chord_indexed_routing routing = indexed;
    spoil(call, routing);
    expect_refused(call.run(&chord_gemm_args::indexed, &routing), message);
  };
  expect("x is null", [](auto& call, auto&) { call.args.x = nullptr; });
  expect("out (0x", [&](auto& call, auto&) { call.args.out = &memory[1]; });
  expect("weights.bytes is 18431", [](auto& call, auto&) { --call.weights.bytes; });
  expect("context.sm_limit is -1", [](auto& call, auto&) { call.context.sm_limit = -1; });
  expect("x_scale is for FP8 rows",
         [](auto& call, auto&) { call.args.x_scale = &call.weights.activation.limit; });
  expect("take rows in their own order", [](auto& call, auto&) { call.args.x_reordered = 1; });
  expect("take reordered rows", [](auto& call, auto&) { call.weights.format = format_named("int4-fp8"); });
  expect("tokens is -1", [](auto&, auto& routing) { routing.tokens = -1; });
  expect("block_size is 12", [](auto&, auto& routing) { routing.block_size = 12; });
  expect("block_size is 264", [](auto&, auto& routing) { routing.block_size = 264; });
  expect("expert_ids is null", [](auto&, auto& routing) { routing.expert_ids = nullptr; });
  expect_refused(chord_run_gemm(&gemm.weights, &gemm.args, &gemm.context), "exactly one of indexed");

  const chord_contiguous_routing both{4, memory.data(), memory.data(), nullptr, 0};
  expect_refused(gemm.run(&chord_gemm_args::contiguous, &both), "exactly one of m_indices");
  const chord_masked_routing no_counts{4, nullptr, 0};
  expect_refused(gemm.run(&chord_gemm_args::masked, &no_counts), "masked_m is null");
}

TEST_F(Arguments, ABufferThatIsWrittenMayNotOverlapAnother) {
  alignas(16) static std::array<std::byte, 32768> arena{};
  const auto at = [](int offset) { return static_cast<void*>(&arena.at(offset)); };
  const chord_packed weights =
      packed_at(at(0), arena.size(), 1, 32, 32);  // its size may reach over the others
  const chord_contiguous_routing routing{4, static_cast<int32_t*>(at(24000)), nullptr, nullptr, 0};
  const auto multiply_into = [&](int out) {
    return Gemm(weights, at(20480), at(out), at(28000)).run(&chord_gemm_args::contiguous, &routing);
  };
  for (const int out : {20480, 20480 - 240, 20480 + 240})
    expect_refused(multiply_into(out), "out overlaps x");
  expect_refused(multiply_into(18432 - 16), "out overlaps weights.data");
  expect_refused(multiply_into(24000), "out overlaps m_indices");
  for (const int out : {20480 - 256, 20480 + 256}) {
    EXPECT_NE(multiply_into(out), CHORD_OK);  // for lack of a GPU, or of its memory
    EXPECT_THAT(chord_last_error(), testing::Not(HasSubstr("overlaps")));
  }

  expect_refused(pack(&weights, at(1024), at(20480), 32, true), "weights.data overlaps words");
  auto map = sized<chord_row_args>();
  map.x = at(0), map.out = at(48), map.rows = map.out_rows = 4, map.width = 8;
  expect_refused(chord_run_rows(&map, nullptr), "out overlaps x");
}

TEST_F(Arguments, NoTokensNeedNoBuffers) {
  const chord_indexed_routing none{0, 8, 16, nullptr, 0, nullptr, 0, nullptr, 0};
  EXPECT_EQ(Gemm(gemm.weights, nullptr, nullptr, nullptr).run(&chord_gemm_args::indexed, &none), CHORD_OK);
}

TEST_F(Arguments, AGpuBelowSm90IsNamed) {
  EXPECT_THAT([] { check_supported("NVIDIA A100", 80); }, fails_with("NVIDIA A100, is SM80"));
}

TEST_F(Arguments, TheRoutingCheckNamesThePosition) {
  const std::array<int64_t, 4> offsets{0, 5, 4, 9};
  RoutedRows rows{{}, 9, 9, 9};
  rows.routing.kind = RoutingParams::Kind::kOffsets64;
  rows.routing.slots = 9;
  rows.routing.bounds = offsets.data();
  const CopyToHost copy = [](void* to, const void* from, size_t bytes) { std::memcpy(to, from, bytes); };
  check_routing(rows, 1, copy);
  EXPECT_THAT([&] { check_routing(rows, 3, copy); }, fails_with("offsets[2] is 4, below the 5"));
}

TEST(LayerArguments, AreRefusedByNameBeforeAnyGpuIsNeeded) {
  alignas(16) static std::array<int32_t, 4> memory{};
  LayerCall good{sized<chord_layer_args>(), packed_at(memory.data(), SIZE_MAX, 4, 128, 96, true),
                 packed_at(memory.data(), SIZE_MAX, 4, 96, 64), sized<chord_context>()};
  const auto run = [](const LayerCall& l) { return chord_run_layer(&l.gate_up, &l.down, &l, &l.context); };
  good.top_k = 2;
  EXPECT_EQ(run(good), CHORD_OK);  // no tokens
  good.tokens = 3;
  good.topk_ids = memory.data();
  const std::vector<std::pair<void (*)(LayerCall&), std::string>> cases{
      {[](LayerCall& l) { l.gate_up.gated = 0; }, "gate_up must be packed as gated"},
      {[](LayerCall& l) { l.down.gated = 1; }, "down must not"},
      {[](LayerCall& l) { l.gate_up.n = 136; }, "n of gated weights is 136"},
      {[](LayerCall& l) { l.down.k = 32; }, "down is 4 experts of 96 x 32, but gate_up needs 4 of 96 x 64"},
      {[](LayerCall& l) { l.top_k = 33; }, "top_k is 33"},
      {[](LayerCall& l) { l.topk_ids = nullptr; }, "exactly one of topk_ids"},
      {[](LayerCall& l) { l.expert_map = l.topk_ids; }, "global_experts is 0"},
      {[](LayerCall& l) { l.adapter = &l.products; }, "adapter.size is 0"},
      {[](LayerCall& l) { l.adapter = &(l.products = sized<chord_adapter>()); }, "add_to_outputs is null"},
      {[](LayerCall&) {}, "x is null"}};
  for (const auto& [spoil, cause] : cases) {
    LayerCall layer = good;
    spoil(layer);
    EXPECT_EQ(run(layer), CHORD_INVALID_ARGUMENT);
    EXPECT_THAT(chord_last_error(), testing::HasSubstr(cause));
  }
}

TEST(RouterArguments, AreRefusedByNameBeforeAnyGpuIsNeeded) {
  struct Call {
    chord_layer_args args;
    chord_router router;
  };
  alignas(16) static std::array<std::array<float, 256>, 6> memory{};
  static auto* const ids = reinterpret_cast<int32_t*>(memory[0].data());
  float* const weights_data = memory.back().data() + memory.back().size();  // never read
  const chord_packed gate_up{sizeof(gate_up), weights_data, SIZE_MAX, 4, 128, 96, 1, 0, {}, 0};
  const chord_packed down{sizeof(down), weights_data, SIZE_MAX, 4, 96, 64, 0, 0, {}, 0};
  chord_context context{};
  context.size = sizeof(context);
  context.workspace = weights_data;
  Call good{};
  good.args.size = sizeof(good.args);
  good.args.x = good.args.out = memory[1].data();
  good.args.tokens = 3;
  good.args.top_k = 2;
  good.router.size = sizeof(good.router);
  good.router.logits = memory[2].data();
  good.router.topk_ids = ids;
  good.router.topk_weights = memory[3].data();
  const std::vector<std::pair<void (*)(Call&), std::string>> cases{
      {[](Call& c) { c.router.size = 0; }, "router.size is 0"},
      {[](Call& c) { c.args.topk_ids = ids; }, "either a router, or the ids"},
      {[](Call& c) { c.router.logits = nullptr; }, "exactly one of router.logits"},
      {[](Call& c) { c.router.scoring = 2; }, "router.scoring is 2"},
      {[](Call& c) { c.router.scale = -1; }, "scale is -1"},
      {[](Call& c) { c.router.scale = 1e39; }, "scale is 1e+39"},
      {[](Call& c) { c.args.top_k = 5; }, "top_k is 5, but must be from 1 to 4"},
      {[](Call& c) { c.args.expert_map = ids, c.args.global_experts = 1025; }, "to choose from is 1025"},
      {[](Call& c) { c.router.topk_ids = nullptr; }, "router.topk_ids is null"},
      {[](Call& c) { c.router.topk_weights = nullptr; }, "topk_weights is null"},
      {[](Call& c) { c.router.topk_weights = memory[2].data(); }, "topk_weights overlaps logits"},
      {[](Call& c) { c.router.topk_weights = memory[0].data(); }, "topk_ids overlaps topk_weights"},
      {[](Call& c) { c.router.correction_bias = memory[1].data(); }, "out overlaps correction_bias"},
      {[](Call& c) { c.args.add = memory[1].data() + 4; }, "out overlaps add"},
      {[](Call& c) { c.args.add = memory[4].data() + 1; }, "not aligned to 16"}};
  for (const auto& [spoil, cause] : cases) {
    Call call = good;
    call.args.router = &call.router;
    spoil(call);
    EXPECT_EQ(chord_run_layer(&gate_up, &down, &call.args, &context), CHORD_INVALID_ARGUMENT);
    EXPECT_THAT(chord_last_error(), testing::HasSubstr(cause));
  }
}

TEST(LayerScratch, GrowsLinearlyWithTheRoutes) {
  constexpr size_t kRoutes = 8192;
  const auto bytes = [](size_t routes, RowType type) {
    return LayerScratch(routes / 8, routes, 7168, 256, type).bytes;
  };
  EXPECT_EQ(bytes(3 * kRoutes, RowType::kBf16) - bytes(kRoutes, RowType::kBf16),
            2 * kRoutes * (4 + 2 * (7168 + 256)));
  EXPECT_EQ(bytes(kRoutes, RowType::kFp8) - bytes(kRoutes, RowType::kBf16),
            kRoutes / 8 * (7168 + 4) + kRoutes * (256 + 4));
}

}  // namespace
}  // namespace chord
