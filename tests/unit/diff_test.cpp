#include "tables/diff.hpp"

#include "support/files.hpp"

namespace chord {
namespace {

TableEntry entry_of(int64_t low, int64_t high, int block_m, int64_t rows, double us) {
  const Schedule schedule{CHORD_MATH_MMA, block_m, 256, 4, 1, 1, 0, 0};
  return {{"h200", {CHORD_LAYOUT_MASKED, 4, 8, 32}, low, high, schedule, true}, {{"rows", rows}, {"us", us}}};
}

TEST(Diff, NamesEachRangeAndComparesOnlyTimesOfOneSize) {
  const Table before{90, {entry_of(0, 11, 32, 8, 50), entry_of(12, 32, 32, 16, 80)}};
  const Table after{90,
                    {entry_of(0, 9, 64, 8, 45), entry_of(10, 13, 96, 12, 60), entry_of(14, 40, 32, 16, 70)}};
  EXPECT_EQ(replaced(replaced(diff_tables(before, after), "-n256-s4-c1-p1-k0-e0", ""),
                     "h200 masked-e4-n8-k32, ", ""),
            "rows 0 to 9: mma-m32 -> mma-m64; 50 -> 45 us at 8 rows (-10.0%)\n"
            "rows 10 to 11: mma-m32 -> mma-m96\n"
            "rows 12 to 13: mma-m32 -> mma-m96\n"
            "rows 33 to 40: no entry -> mma-m32\n"
            "Ranges that changed: 4; with both times: 1, geometric mean -10.0%\n");
  EXPECT_EQ(diff_tables(before, before), "Ranges that changed: 0\n");
  EXPECT_THAT([&] { diff_tables(before, Table{100, {}}); }, fails_with("sm90 and the other for sm100"));
}

TEST(Diff, PrefersTheTimeFromTheRaceThatReplacedTheOldSchedule) {
  const Table before{90, {entry_of(0, 11, 32, 4, 20)}};
  Table after{90, {entry_of(0, 11, 64, 8, 45)}};
  after.entries[0].record["replaced"] = {{"schedule", name_of(before.entries[0].entry.schedule)}, {"us", 50}};
  EXPECT_THAT(diff_tables(before, after), testing::HasSubstr("50 -> 45 us at 8 rows (-10.0%)"));
}

}  // namespace
}  // namespace chord
