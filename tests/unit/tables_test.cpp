// Reading and writing tables, measurements and headers.
#include <sstream>
#include <thread>

#include "results/code_hash.hpp"
#include "search/tune.hpp"
#include "support/fake_backend.hpp"
#include "support/files.hpp"
#include "tables/explain.hpp"
#include "tables/header.hpp"
#include "tables/replay.hpp"
#include "verify/table_checks.hpp"

namespace chord {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

void fake_tune(const Profile& profile, const Scratch& scratch) {
  FakeBackend backend;
  std::ostringstream progress;
  tune({&backend}, profile, scratch.path(), progress);
}

class Tables : public testing::Test {
 protected:
  Tables() { fake_tune(untuned_ep8({8, 16}), scratch); }

  void edit(const std::string& file, const std::string& from, const std::string& to) {
    scratch.write(file, replaced(read_file(scratch.path() / file), from, to));
  }

  static constexpr const char* kMeasurements = "measurements/h200/indexed-e48-n4096-k7040.json";
  Scratch scratch;
  Store store{scratch.path()};
};

TEST_F(Tables, TheHeaderHoldsEachEntryByName) {
  EXPECT_THAT(
      read_file(header_path(scratch.path(), 90)),
      HasSubstr(
          "std::array<BuiltinEntry, 4> kSm90{{\n"
          "  {.card = \"h200\", .problem = {.layout = CHORD_LAYOUT_INDEXED, .experts = 48, .n = 4096, "
          ".k = 7040}, .rows_min = 0, .rows_max = 11,\n"
          "   .schedule = {.math = CHORD_MATH_WGMMA, .block_m = 32, .block_n = 128, .stages = 3, "
          ".ctas_per_sm = 2, .panels_per_item = 1, .stream_k = 0, .evict_first = 1}, .measured = true},\n"));
}

TEST_F(Tables, AReplayGivesTheSameBytes) {
  const Scratch other;
  replay(store, Store(other.path()), untuned_ep8({1}));
  for (const char* file : {"sm90.json", "generated/sm90.hpp"}) {
    EXPECT_EQ(read_file(other.path() / file), read_file(scratch.path() / file));
  }
}

TEST_F(Tables, ReadTheSameAfterAnEditorSavedThem) {
  const std::string header = format_header(store.table(90));
  const nlohmann::json sorted_keys = nlohmann::json::parse(read_file(scratch.path() / "sm90.json"));
  scratch.write("sm90.json", "\xef\xbb\xbf" + replaced(sorted_keys.dump(1, '\t'), "\n", "\r\n"));
  edit("generated/sm90.hpp", "\n", "\r\n");
  EXPECT_EQ(format_header(store.table(90)), header);
  EXPECT_THAT(check_tables(store).failures, IsEmpty());
}

TEST_F(Tables, ABadTableIsRefusedWithItsCause) {
  const std::string good = read_file(scratch.path() / "sm90.json");
  const std::vector<std::pair<std::string, std::string>> cases{
      {good.substr(0, good.size() / 2), "parse error at line"},
      {replaced(good, "\"format\": 2", "\"format\": 3"), "format 3"},
      {replaced(good, "\"rows_min\":12", "\"rows_min\":11"), "overlaps"},
      {replaced(good, "\"rows_min\":12", "\"rows_min\":12.5"), "entry 2: \"rows_min\" is 12.5"},
      {replaced(good, "\"card\":\"h200\"", R"("card":"h200\" */ ../x")"), "is not a card name"},
      {replaced(good, "\"sm90\"", "\"sm100\""), "\"arch\" is sm100"},
      {replaced(good, "\"source\"", "\"sauce\""), "\"source\" is missing"},
      {std::string(100000, '['), "nested"}};
  for (const auto& [text, cause] : cases) {
    scratch.write("sm90.json", text);
    EXPECT_THAT([&] { std::ignore = store.table(90); },
                testing::AllOf(fails_with("sm90.json"), fails_with(cause)));
  }
}

TEST_F(Tables, BadMeasurementsAreRefusedWithTheirFile) {
  edit(kMeasurements, "[135.4,", "[-1,");
  EXPECT_THAT([&] { std::ignore = store.measurements(); }, fails_with("k7040.json: -1 is not a time"));
}

TEST_F(Tables, VerifyFailsOnAnEditedTableAndAStaleHeader) {
  EXPECT_THAT(check_tables(store).failures, IsEmpty());
  edit("sm90.json", "-s3-", "-s4-");
  EXPECT_THAT(
      check_tables(store).failures,
      ElementsAre(HasSubstr("do not follow"), HasSubstr("do not follow"), HasSubstr("sm90.hpp is stale")));
}

TEST_F(Tables, OtherKernelCodeIsOnlyAWarning) {
  EXPECT_THAT(check_tables(store).warnings, IsEmpty());
  edit(kMeasurements, code_hash(90, 0, false), "0123456789ab");
  replay_all(store, store, std::nullopt);
  EXPECT_THAT(check_tables(store).warnings, ElementsAre(HasSubstr("2 of the 4 entries")));
  EXPECT_THAT(check_tables(store).failures, IsEmpty());
}

TEST_F(Tables, EntriesOfALaterReleaseAreSkippedWithANoticeAndKept) {
  Json document = parse_json(read_file(scratch.path() / "sm90.json"));
  Json other_format = document["entries"][0];
  other_format["weights"] = "fp3";
  Json other_schedule = document["entries"][0];
  other_schedule["card"] = "h300";
  other_schedule["schedule"] = "warp9-m8";
  document["entries"].insert(document["entries"].end(), {other_format, other_schedule});
  scratch.write("sm90.json", document.dump());
  EXPECT_EQ(store.table(90).entries.size(), 4U);
  EXPECT_THAT(store.table(90).notices(), ElementsAre(HasSubstr("fp3"), HasSubstr("warp9")));

  fake_tune(untuned_ep8({4096}), scratch);
  const Json entries = parse_json(read_file(scratch.path() / "sm90.json"))["entries"];
  EXPECT_THAT(entries, testing::IsSupersetOf({other_format, other_schedule}));
}

TEST(CodeHash, TheLayersCoversMoreThanTheGemms) {
  EXPECT_NE(code_hash(90, 0, true), code_hash(90, 0, false));
}

TEST(CodeHash, TuningEachSizeAgainEndsTheWarningThoughOldEntriesKeepSomeRows) {
  const Scratch scratch;
  const Store store(scratch.path());
  fake_tune(untuned_ep8({8, 32768}), scratch);
  for (Measurements old : store.measurements()) {
    for (Point& point : old.points) {
      point.coverage.reset();  // so that the last range has no end
      point.provenance["kernel"] = "458299a8a461";
    }
    scratch.write("measurements/h200/" + name_of(old.problem) + ".json", format_measurements(old));
  }
  replay_all(store, store, std::nullopt);

  fake_tune(untuned_ep8({32768}), scratch);
  EXPECT_THAT(check_tables(store).warnings, ElementsAre(HasSubstr("2 of the 6 entries")));
  fake_tune(untuned_ep8({8}), scratch);
  EXPECT_THAT(check_tables(store).warnings, IsEmpty());
  EXPECT_TRUE(is_stale(store.table(90).entries.back(), 90));
}

TEST_F(Tables, TunersAtOnceLoseNoEntries) {
  {
    std::vector<std::jthread> tuners;
    for (const int tokens : {32, 64, 128, 256})
      tuners.emplace_back([&, tokens] { fake_tune(untuned_ep8({tokens}), scratch); });
  }
  EXPECT_EQ(store.table(90).entries.size(), 12U);
}

TEST_F(Tables, EstimatesSaySoAndHoldNoTime) {
  Profile b200 = untuned_ep8({1});
  b200.card = "b200";
  b200.arch = 100;
  estimate(store, store, b200);
  const Table table = store.table(100);
  ASSERT_EQ(table.entries.size(), 4U);
  for (const auto& [entry, record] : table.entries) {
    EXPECT_EQ(obstacle(entry.schedule, entry.problem, 100), std::nullopt);
    EXPECT_EQ(name_of(entry.schedule), "mma-m32-n128-s6-c2-p1-k0-e1");
    EXPECT_EQ(record["source"], "estimated");
    EXPECT_FALSE(record.contains("us"));
  }
  EXPECT_THAT(check_tables(store).warnings, IsEmpty());
  fake_tune(untuned_ep8({24}), scratch);
  EXPECT_THAT(check_tables(store).warnings, ElementsAre(HasSubstr("2 estimates for b200 do not follow")));
}

TEST_F(Tables, ABlackwellCardsMeasurementsReplaceItsEstimatesForGood) {
  Profile b200 = untuned_ep8({8});
  b200.card = "b200";
  b200.arch = 100;
  estimate(store, store, b200);
  FakeBackend backend;
  backend.fake_card = {"NVIDIA B200", 100, 148, "580.1", "13.0"};
  backend.check = [](const Schedule& s) {
    return obstacle(s, {CHORD_LAYOUT_INDEXED, 48, 0, 0}, 100).value_or("");
  };
  std::ostringstream progress;
  tune({&backend}, b200, scratch.path(), progress);
  estimate(store, store, b200);
  EXPECT_THAT(progress.str(), testing::Not(HasSubstr("rejected")));
  EXPECT_THAT(store.table(100).plain_entries(),
              testing::AllOf(testing::SizeIs(2), testing::Each(testing::Field(&Entry::measured, true))));
}

TEST_F(Tables, ExplainNamesTheOriginTheRunnerUpAndTheFloor) {
  const Problem problem = untuned_ep8({}).problem(CHORD_LAYOUT_INDEXED, false);
  const auto explained = [&](const char* card, int64_t rows) {
    return explain({{"mine.json", store.table(90)}}, {90, card, 132}, {}, problem, rows);
  };
  EXPECT_THAT(explained("h200", 9),
              testing::AllOf(HasSubstr("schedule   wgmma-m32-n128-s3-c2-p1-k0-e1\n"),
                             HasSubstr("exact: h200 indexed-e48-n4096-k7040, rows 0 to 11, in mine.json"),
                             testing::ContainsRegex("runner-up  wgmma.*: 135.6 us .\\+0.1%."),
                             HasSubstr("80 us; the schedule takes 1.69x that")));
  EXPECT_THAT(explained("gh200", 9), HasSubstr("borrowed: h200"));
  EXPECT_THAT(explained("h200", 2048), HasSubstr("heuristic"));
}

TEST(CommittedTables, FollowFromTheCommittedMeasurementsByteForByte) {
  const Store committed(CHORD_SOURCE_DIR "/tables");
  const Scratch scratch;
  replay_all(committed, Store(scratch.path()), 90);
  for (const char* file : {"sm90.json", "generated/sm90.hpp"}) {
    EXPECT_TRUE(read_file(scratch.path() / file) == read_file(committed.folder() / file)) << file;
  }
}

}  // namespace
}  // namespace chord
