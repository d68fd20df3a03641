// A whole block, in one launch and in several, against the tuner's references.
#include "block/race.hpp"
#include "harness.hpp"

namespace chord {
namespace {

class Blocks : public GpuTest {
 protected:
  static BlockShape shape(bool has_router, int shared_width, int all_experts) {
    const Recipe recipe = bare_under_test();
    return {recipe.format, 6,    all_experts, 4, recipe.whole_groups(416), recipe.whole_groups(160),
            shared_width,  true, has_router};
  }

  static int checks_of(const BlockShape& block) {
    Findings findings;
    check_block(block, {}, findings);
    EXPECT_EQ(findings.failures, std::vector<std::string>{});
    return findings.checks;
  }

  static int sizes() { return bare_under_test().has_fp8_rows() ? 0 : CHORD_MAX_BLOCK_TOKENS; }
};

TEST_F(Blocks, EverySizeMatchesTheReference) {
  EXPECT_EQ(checks_of(shape(true, 40, 9)), sizes());
  EXPECT_EQ(checks_of(shape(false, 0, 6)), sizes());
}

TEST_F(Blocks, ARunThatWritesNothingIsAFault) {
  WeightCache weights;
  EXPECT_NE(BlockOperands(shape(true, 40, 9), {}, weights).fault(2, [] {}), "");
}

TEST_F(Blocks, TheRaceTimesBothWaysWhereOneLaunchCanRun) {
  BlockRace race(shape(true, 40, 9), {});
  EXPECT_FALSE(race.run(CHORD_MAX_BLOCK_TOKENS + 1, 0.01));
  const std::optional<BlockTimes> times = race.run(2, 0.01);
  EXPECT_EQ(times.has_value(), sizes() != 0);
  if (times) {
    EXPECT_LE(times->one_launch.least_us, times->one_launch.most_us);
  }
}

}  // namespace
}  // namespace chord
