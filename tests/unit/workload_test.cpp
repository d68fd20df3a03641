// The reference, routing draws, plans and benchmark cases.
#include <numeric>
#include <set>

#include "gpu/floor.hpp"
#include "profile/bench_case.hpp"
#include "reference/reference.hpp"
#include "search/tune.hpp"
#include "support/fake_backend.hpp"
#include "support/files.hpp"

namespace chord {
namespace {

using testing::Each;
using testing::ElementsAre;

TEST(Reference, ReadsLowNibblesFirstAndRoundsEachWeight) {
  const HostExpert expert{
      2, 32, {0x76543210, 0, 0, 0, 0xffffffff, 0, 0, 0}, {to_bits(1), to_bits(1 + 0x1p-7F)}};
  for (int k = 0; k < 8; ++k) {
    std::vector<Bits16> x(32);
    x[k] = to_bits(2);
    EXPECT_THAT(reference_rows(expert, x), ElementsAre(2 * (k - 8), 2 * 7.0625));  // 7.0547, rounded to BF16
  }
}

TEST(Reference, EachGroupHasItsOwnScale) {
  const HostExpert expert{1, 64, std::vector(8, 0x99999999), {to_bits(3), to_bits(-0.5)}};
  std::vector<Bits16> x(64, to_bits(1));
  x.resize(128, to_bits(4));
  EXPECT_THAT(reference_rows(expert, x), ElementsAre(80, 320));
}

TEST(Reference, OneBadValueFailsItsRow) {
  const std::vector<float> reference(4096, 1.003F);
  std::vector<Bits16> row(4096, to_bits(1.003F));
  EXPECT_LT(row_error(row, reference), 1);
  for (const float bad : {1.02F, NAN, INFINITY}) {
    row[77] = to_bits(bad);
    EXPECT_GT(row_error(row, reference), 1);
  }
}

TEST(Routing, IsSeededAndGivesATokenDistinctExperts) {
  Draw draw{Traffic::kSkewed, 500, 8, 12, 12, 3};
  const std::vector<int> routes = draw_routing(draw).expert_of_route;
  for (auto token = routes.begin(); token != routes.end(); token += 8)
    ASSERT_EQ(std::set(token, token + 8).size(), 8U);
  EXPECT_EQ(draw_routing(draw).expert_of_route, routes);
  ++draw.seed;
  EXPECT_NE(draw_routing(draw).expert_of_route, routes);
}

TEST(Routing, SkewGivesTheFourBusiestExpertsAnEighthOfTheRoutes) {
  const auto share_of_four = [](Traffic traffic) {
    std::vector<int> counts = draw_routing({traffic, 10000, 8, 384, 384, 1}).counts();
    std::ranges::sort(counts, std::greater{});
    return std::reduce(counts.begin(), counts.begin() + 4) / 80000.0;
  };
  EXPECT_NEAR(share_of_four(Traffic::kSkewed), 0.125, 0.015);
  EXPECT_LT(share_of_four(Traffic::kUniform), 0.014);
}

TEST(Routing, OneTokenAlwaysHasALocalRoute) {
  for (uint64_t seed = 0; seed < 50; ++seed) {
    EXPECT_THAT(draw_routing({Traffic::kUniform, 1, 8, 384, 12, seed}).counts(), testing::Contains(1));
  }
}

TEST(Routing, EveryTokenGoesToTheHotExpertOnce) {
  const std::vector<int> counts = draw_routing({Traffic::kHot, 100, 8, 384, 48, 1}).counts();
  EXPECT_EQ(counts[0], 100);
  EXPECT_LT(*std::max_element(counts.begin() + 1, counts.end()), 10);
}

TEST(Reference, TheActivationPairsEachGateWithItsUp) {
  EXPECT_THAT(activated(std::vector<float>{0, 100, 5, 3, -100, 1, 7, 2}, 4, {.gated = true}),
              testing::Pointwise(testing::FloatNear(1e-5), {0.0F, 300.0F, 0.0F, 1.462117F}));
}

TEST(Plan, EncodesOneRoutingInEachLayout) {
  const Routing routing{3, 2, {2, 0, -1, 2, 2, -1}, 4};
  const Plan indexed = make_plan(routing, Encoding::kSortedIds, {.block_size = 8});
  EXPECT_THAT(std::span(indexed.sorted_ids).first(12), ElementsAre(1, 6, 6, 6, 6, 6, 6, 6, 0, 3, 4, 6));
  EXPECT_THAT(indexed.labels, ElementsAre(0, 2, -1, -1));
  EXPECT_EQ(indexed.num_tokens_padded, 16);
  EXPECT_EQ(indexed.input_rows(), 3);
  EXPECT_EQ(make_plan(routing, Encoding::kSortedIds, {.input_per_route = true}).input_rows(), 6);

  EXPECT_THAT(make_plan(routing, Encoding::kOffsets64).bounds, ElementsAre(0, 1, 1, 4));
  const Plan contiguous = make_plan(routing, Encoding::kMIndices);
  EXPECT_THAT(std::span(contiguous.labels).subspan(127, 5), ElementsAre(-1, 2, 2, 2, -1));
  const Plan masked = make_plan(routing, Encoding::kMaskedM, {.max_m = 3});
  EXPECT_THAT(masked.bounds, ElementsAre(1, 0, 3));
  EXPECT_THAT(masked.expert_of_row, ElementsAre(0, -1, -1, -1, -1, -1, 2, 2, 2));
}

TEST(Floor, PaysForOneLaunchHoweverSmallTheWeightsAre) {
  const auto read_us = [](size_t bytes) { return 5 + static_cast<double>(bytes) / 4e6; };
  EXPECT_DOUBLE_EQ(floor_us({.flops = 7e10, .bytes = 16e7}, 7000, read_us), 45);
  EXPECT_DOUBLE_EQ(floor_us({.flops = 7e10, .bytes = 16e7}, 700, read_us), 100);
}

TEST(Floor, CountsOnlyActiveExpertsAndUsedRows) {
  const Work work =
      work_of(make_plan({3, 2, {2, 0, -1, -1, 2, -1}, 3}, Encoding::kSortedIds), Recipe{}.packed(3, 16, 64));
  EXPECT_EQ(work.flops, 2 * 3 * 16 * 64);
  EXPECT_EQ(work.bytes, 2 * 16 * 64 * 9 / 16 + 2 * (2 * 64 + 3 * 16));
}

TEST(BenchCases, SizesCountWhatTheirPhaseSays) {
  const Profile profile = kimi_ep8({1});
  const auto routing = [&](chord_layout layout, const char* phase, int size) {
    return draw_routing(draw_of(profile, {layout, phase, size}, Traffic::kUniform));
  };
  EXPECT_EQ(routing(CHORD_LAYOUT_INDEXED, "decode", 20).expected_rows, 160);
  EXPECT_EQ(routing(CHORD_LAYOUT_INDEXED, "prefill", 1024).expected_rows, 1024);
  EXPECT_THAT(routing(CHORD_LAYOUT_INDEXED, "prefill", 1024).expert_of_route, Each(testing::Ge(0)));
  EXPECT_THAT(routing(CHORD_LAYOUT_MASKED, "decode", 16).counts(), Each(16));
}

TEST(BenchCases, TheLayerHasTheIndexedCasesWhenAskedFor) {
  Profile profile = kimi_ep8({1});
  profile.bench = {{CHORD_LAYOUT_INDEXED, "prefill", {1024}}, {CHORD_LAYOUT_MASKED, "decode", {8}}};
  EXPECT_EQ(select_cases(profile, {}).size(), 2U);
  const std::vector<BenchCase> cases = select_cases(profile, {{CHORD_LAYOUT_LAYER}, {}, {}});
  ASSERT_EQ(cases.size(), 1U);
  EXPECT_EQ(draw_of(profile, cases[0], Traffic::kUniform).tokens, 128);
}

TEST(BenchCases, TuneAndBenchKeyOnLocalRowsWithDifferentSeeds) {
  const Profile profile = kimi_ep8({256});
  const Scenario tuned = tuning_tasks(profile).at(0).search;
  const Scenario benched{
      tuned.problem, false, {draw_of(profile, {CHORD_LAYOUT_INDEXED, "remote", 256}, Traffic::kUniform)}};
  for (const Scenario& scenario : {tuned, benched}) {
    const Plan plan = scenario.plan(scenario.draws.front());
    EXPECT_EQ(scenario.rows(), 256);
    EXPECT_EQ(plan.expected_rows, 256);  // what the library's resolver is given
    EXPECT_EQ(plan.output_rows(), 2048);
    EXPECT_NEAR(2048 - std::ranges::count(plan.expert_of_row, -1), 256, 45);
  }
  for (const Draw& draw : tuned.draws) EXPECT_NE(draw.seed, kBenchSeed);
}

}  // namespace
}  // namespace chord
