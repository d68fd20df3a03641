// What decides how a block runs: its plan, its entries and their resolver.
#include <gmock/gmock.h>

#include "base/error.hpp"
#include "block/race.hpp"
#include "launch/block_plan.hpp"
#include "support/files.hpp"
#include "tables/blocks.hpp"
#include "tables/diff.hpp"
#include "tables/header.hpp"
#include "tables/store.hpp"
#include "verify/table_checks.hpp"

namespace chord {
namespace {

using testing::HasSubstr;

constexpr BlockShape kKimi{0, 384, 384, 8, 7168, 256, 256, true, true};

TableBlock entry_with(const std::vector<double>& one_launch_us, const BlockShape& shape = kKimi) {
  std::vector<BlockTimes> times;
  times.reserve(one_launch_us.size());
  for (const double us : one_launch_us) times.push_back({{us}, {100}});
  return block_entry({"NVIDIA H200", 90, 132, "580", "13.0"}, shape, times);
}

std::string refusal(const BlockShape& shape, int tokens) {
  const chord_status status = guarded([&] { std::ignore = BlockPlan(shape, tokens, 90, 132, false); });
  EXPECT_THAT(status, testing::AnyOf(CHORD_OK, CHORD_DECLINED));
  return status == CHORD_OK ? "" : chord_last_error();
}

TEST(BlockPlans, WhatCannotRunIsDeclinedWithItsReason) {
  EXPECT_EQ(refusal(kKimi, 8), "");
  EXPECT_EQ(refusal({0, 32, 32, 8, 1024, 512, 0, true, false}, 8), "");
  EXPECT_THAT(refusal(kKimi, 9), HasSubstr("at most 8 tokens"));
  EXPECT_THAT(refusal({0, 64, 64, 32, 64, 64, 0, true, true}, 5), HasSubstr("at most 128 routes"));
  EXPECT_THAT(refusal({format_named("mxfp4-fp8"), 8, 8, 2, 64, 64, 0, true, true}, 1), HasSubstr("FP8"));
  EXPECT_THAT(refusal({0, 1024, 1024, 16, CHORD_MAX_DIMENSION, 65536, 65536, true, true}, 8),
              HasSubstr("do not fit"));
}

TEST(BlockEntries, TheLimitEndsAtTheFirstSizeThatIsNoClearWin) {
  EXPECT_EQ(entry_with({70, 80, 90}).entry.most_tokens, 3);
  EXPECT_EQ(entry_with({70, 99, 80}).entry.most_tokens, 1);
  EXPECT_EQ(entry_with({120, 70}).entry.most_tokens, 0);
  EXPECT_EQ(entry_with({}).entry.most_tokens, 0);
}

TEST(BlockEntries, OnlyTheOwnCardsFirstEntryCounts) {
  const Target h200{90, "h200", 132};
  const BlockResolver resolver(h200, {{"h100", kKimi, 7}, {"h200", kKimi, 5}, {"h200", kKimi, 6}});
  EXPECT_EQ(resolver.most_tokens(kKimi), 5);
  EXPECT_EQ(BlockResolver(h200, {{"h100", kKimi, 7}}).most_tokens(kKimi),
            heuristic_block_tokens(kKimi, h200));
}

TEST(BlockEntries, TheHeuristicTakesOnlyFewBytesOnKnownCards) {
  const Target h100{90, "h100", 132};
  BlockShape whole = kKimi;
  whole.width = whole.shared_width = 2048;
  EXPECT_EQ(heuristic_block_tokens(kKimi, h100), 4);
  EXPECT_EQ(heuristic_block_tokens({0, 512, 512, 10, 2048, 128, 128, true, true}, h100), 8);
  EXPECT_EQ(heuristic_block_tokens({0, 32, 32, 8, 1024, 512, 0, true, true}, h100), 2);
  EXPECT_EQ(heuristic_block_tokens({0, 32, 32, 8, 1024, 512, 0, true, false}, h100), 1);
  EXPECT_EQ(heuristic_block_tokens(whole, h100), 0);
  EXPECT_EQ(heuristic_block_tokens(kKimi, {90, "h20", 78}), 0);
  EXPECT_EQ(heuristic_block_tokens(kKimi, {100, "b200", 148}), 0);
}

TEST(BlockEntries, TheHeuristicTakesNoSizeThatAMeasuredRaceLost) {
  const Table table = Store(CHORD_SOURCE_DIR "/tables").table(90);
  ASSERT_FALSE(table.blocks.empty());
  for (const auto& [entry, record] : table.blocks) {
    const Json& one_launch = record.at("one_launch_us");
    const size_t tokens = heuristic_block_tokens(entry.shape, {90, entry.card, 132});
    for (size_t i = 0; i < std::min(tokens, one_launch.size()); ++i)
      EXPECT_LT(one_launch[i], record.at("several_us").at(i)) << name_of(entry.shape) << ", " << i + 1;
  }
}

TEST(BlockEntries, TheyAreStoredReplacedCheckedAndExplained) {
  const Scratch folder;
  const Store store(folder.path());
  BlockShape other = kKimi;
  other.format = format_named("int4-zeros-g128-fp16");
  other.has_router = false;
  store.replace_block(90, entry_with({70}));
  store.replace_block(90, entry_with({70}, other));
  const Table before = store.table(90);
  store.replace_block(90, entry_with({70, 80, 110}));
  const Table after = store.table(90);

  ASSERT_EQ(after.blocks.size(), 2U);
  EXPECT_EQ(after.blocks[1].entry.shape, other);
  EXPECT_THAT(read_file(header_path(folder.path(), 90)), HasSubstr(".most_tokens = 2}"));
  EXPECT_THAT(check_tables(store).failures, testing::IsEmpty());
  EXPECT_THAT(diff_tables(before, after), HasSubstr("up to 1 tokens -> one launch up to 2 tokens"));
  const auto explained = [&](int tokens) {
    return explain_block({{"t", after}}, {90, "h200", 132}, kKimi, tokens);
  };
  EXPECT_THAT(explained(2), HasSubstr("runs in    one launch"));
  EXPECT_THAT(explained(3), HasSubstr("110 us in one launch and 100 us in several"));
  EXPECT_THAT(explained(9), HasSubstr("at most 8 tokens"));
}

TEST(BlockEntries, AnEditedLimitFailsTheCheck) {
  const Scratch folder;
  const Store store(folder.path());
  Json record = entry_with({70, 110}).record;
  record["most_tokens"] = 2;
  store.replace_block(90, parse_block(record));
  EXPECT_THAT(check_tables(store).failures,
              testing::ElementsAre(HasSubstr("does not follow from its times")));
}

TEST(BlockEntries, OneOfALaterFormatIsKeptAsItIs) {
  const Scratch folder;
  const Store store(folder.path());
  Json record = entry_with({70}).record;
  record["weights"] = "int3";
  write_atomically(
      table_path(folder.path(), 90),
      Json{{"format", 2}, {"arch", "sm90"}, {"entries", Json::array()}, {"blocks", {record}}}.dump());
  store.replace_block(90, entry_with({70}));
  ASSERT_EQ(store.table(90).skipped_blocks.size(), 1U);
  EXPECT_EQ(store.table(90).skipped_blocks[0].record, record);
}

}  // namespace
}  // namespace chord
