// The search, selection and the worker, over made-up times.
#include <set>
#include <sstream>

#include "resolver/resolver.hpp"
#include "search/sweep.hpp"
#include "search/tune.hpp"
#include "support/fake_backend.hpp"
#include "support/files.hpp"
#include "tables/select.hpp"
#include "tables/store.hpp"
#include "worker/worker.hpp"

namespace chord {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr Schedule kWinnerAt8{CHORD_MATH_WGMMA, 32, 128, 3, 2, 1, 0, 1};

class Tuning : public testing::Test {
 protected:
  std::vector<Entry> run(const Profile& profile) {
    tune({&backend}, profile, scratch.path(), progress);
    std::vector<Entry> entries = read_table(scratch.path(), profile.arch).plain_entries();
    std::erase_if(entries, [&](const Entry& e) { return e.problem != profile.problems().front(); });
    return entries;
  }

  static std::vector<std::pair<int64_t, int64_t>> ranges(const std::vector<Entry>& entries) {
    std::vector<std::pair<int64_t, int64_t>> all(entries.size());
    std::ranges::transform(entries, all.begin(),
                           [](const Entry& e) { return std::pair(e.rows_min, e.rows_max); });
    return all;
  }

  Scratch scratch;
  FakeBackend backend;
  std::ostringstream progress;
};

using testing::Pair;

TEST_F(Tuning, PicksTheFastestAndRecordsItsEvidence) {
  const std::vector<Entry> entries = run(untuned_ep8({8, 6144}));
  EXPECT_EQ(name_of(entries.at(0).schedule), "wgmma-m32-n128-s3-c2-p1-k0-e1");
  EXPECT_EQ(name_of(entries.at(1).schedule), "wgmma-m128-n128-s2-c2-p1-k0-e0");
  const Json record = read_table(scratch.path(), 90).entries.at(0).record;
  for (const char* key : {"us", "floor_us", "runner_up", "replaced", "device", "driver", "toolkit", "kernel",
                          "routing", "seed"}) {
    EXPECT_TRUE(record.contains(key)) << key;
  }
  EXPECT_EQ(record["source"], "measured");
  EXPECT_THAT(progress.str(), testing::ContainsRegex(R"(\[4/4\] indexed down 6144 rows: .* 0 s left)"));
}

TEST_F(Tuning, ARejectedCandidateIsRecordedAndNeverRaced) {
  backend.check = [](const Schedule& s) { return s.block_n == 128 ? "row 3 is wrong" : ""; };
  backend.on_race = [](const Schedule& s) { EXPECT_NE(s.block_n, 128); };
  EXPECT_NE(run(untuned_ep8({8})).at(0).schedule.block_n, 128);
  EXPECT_THAT(Store(scratch.path()).measurements().at(0).points.at(0).result.trials,
              testing::Contains(testing::Field(&TrialResult::rejection, "row 3 is wrong")));
}

TEST_F(Tuning, AFinalistThatCrashesCostsOnlyItself) {
  backend.on_race = [](const Schedule& s) {
    if (s.block_n == 128) throw BackendLost("hung");
  };
  EXPECT_NE(run(untuned_ep8({8})).at(0).schedule.block_n, 128);
  EXPECT_THAT(progress.str(), HasSubstr("rejected wgmma-m32-n128-s6-c2-p1-k0-e1: hung"));
}

TEST_F(Tuning, NothingIsWrittenWhenEveryCandidateFails) {
  backend.check = [](const Schedule&) { return "wrong"; };
  EXPECT_THAT([&] { run(untuned_ep8({8})); }, fails_with("every candidate failed"));
  EXPECT_FALSE(exists(table_path(scratch.path(), 90)));
}

TEST_F(Tuning, SmallBatchesDoNotSpeakForLargeOnes) {
  const std::vector<Entry> entries = run(untuned_ep8({1, 2, 4, 8}));
  EXPECT_THAT(ranges(entries), ElementsAre(Pair(0, 1), Pair(2, 2), Pair(3, 5), Pair(6, 16)));
  const chord_resolution large = Resolver({90, "h200", 132}, entries).resolve(entries.back().problem, 2048);
  EXPECT_EQ(large.origin, CHORD_ORIGIN_HEURISTIC);
  EXPECT_GT(large.schedule.block_m, entries.back().schedule.block_m);
}

TEST_F(Tuning, APointIsMeasuredAtBothEndsOfItsRange) {
  const Entry entry = run(untuned_ep8({1024, 2048, 3072})).at(1);
  std::set<int64_t> rows;
  const Scenario scenario = tuning_tasks(untuned_ep8({1024, 2048, 3072})).at(1).search;
  for (const Draw& draw : scenario.draws) rows.insert(draw.expected_rows());
  EXPECT_THAT(rows, ElementsAre(entry.rows_min, 2048, entry.rows_max));
}

TEST_F(Tuning, VariationsOfOneShapeDoNotFillTheRace) {
  std::set<std::tuple<int, int, int, int>> shapes;
  for (const auto& [s, us] : sweep(backend, tuning_tasks(untuned_ep8({8})).at(0), 90, kWinnerAt8).finalists)
    shapes.emplace(s.ctas_per_sm, s.block_m, s.block_n, s.stream_k);
  EXPECT_GE(shapes.size(), 3U);
}

TEST_F(Tuning, AnExhaustiveRunFindsWhatThePruningLeftOut) {
  const Task task = tuning_tasks(untuned_ep8({8})).at(0);
  EXPECT_EQ(standings(sweep(backend, task, 90, kWinnerAt8, true)).at(0).schedule.block_m, 16);
}

TEST_F(Tuning, ALaterRunAddsToTheEarlierOne) {
  run(untuned_ep8({8, 16}));
  EXPECT_THAT(ranges(run(untuned_ep8({16, 1024, 32768}))),
              ElementsAre(Pair(0, 11), Pair(12, 32), Pair(512, 2048), Pair(16384, 32768)));
}

TEST_F(Tuning, SizesWithOneKeyAreTunedOnce) {
  Profile profile = untuned_ep8({1, 2, 4, 8});
  profile.ep = 32;
  EXPECT_THAT(ranges(run(profile)), ElementsAre(Pair(0, 1), Pair(2, 4)));
}

TEST_F(Tuning, ResultsAreFiledUnderTheCardThatRan) {
  backend.fake_card.device = "NVIDIA H100 80GB HBM3";
  EXPECT_EQ(run(untuned_ep8({8})).at(0).card, "h100");
  EXPECT_THAT(progress.str(), HasSubstr("notice: the profile is for h200"));
}

TEST_F(Tuning, AThrottledCardDrawsAWarning) {
  run(untuned_ep8({8}));
  EXPECT_THAT(progress.str(), testing::Not(HasSubstr("warning")));
  backend.fake_clocks.mhz = 345;
  run(untuned_ep8({8}));
  EXPECT_THAT(progress.str(), HasSubstr("throttled, to 345 of 1980 MHz"));
}

TEST_F(Tuning, AnotherProcessDrawsOneWarning) {
  backend.fake_clocks.processes = 2;
  run(untuned_ep8({8, 16}));
  EXPECT_THAT(progress.str(), HasSubstr("another process"));
  EXPECT_EQ(progress.str().find("another process"), progress.str().rfind("another process"));
}

TEST_F(Tuning, TheLastRaceIsOnRoutingThatTheSearchDidNotSee) {
  const Task task = tuning_tasks(untuned_ep8({8})).at(0);
  for (const Draw& draw : task.unseen.draws)
    EXPECT_EQ(std::ranges::count(task.search.draws, draw.seed, &Draw::seed), 0);
  backend.race_factor = [&](const Schedule& s, const Scenario& scenario) {
    return s == kWinnerAt8 && scenario.draws[0].seed == task.unseen.draws[0].seed ? 1.5 : 1;
  };
  EXPECT_NE(run(untuned_ep8({8})).at(0).schedule, kWinnerAt8);
}

TEST_F(Tuning, AnIncumbentStaysUnlessBeatenByMoreThanTheNoise) {
  const auto rerun_with_incumbent_slower_by = [&](const std::array<double, 2>& rounds) {
    backend.race_factor = [&, round = 0](const Schedule& s, const Scenario&) mutable {
      return s == kWinnerAt8 ? rounds.at(round++ % 2) : 1;
    };
    return run(untuned_ep8({8})).at(0).schedule;
  };
  ASSERT_EQ(run(untuned_ep8({8})).at(0).schedule, kWinnerAt8);
  EXPECT_EQ(rerun_with_incumbent_slower_by({1.004, 1.004}), kWinnerAt8);
  EXPECT_EQ(rerun_with_incumbent_slower_by({1.0, 1.06}), kWinnerAt8);

  // The replay must know the incumbent: it is not the fastest finalist.
  const Json kept = read_table(scratch.path(), 90).entries.at(0).record;
  EXPECT_LT(kept["runner_up"]["us"], kept["us"]);
  EXPECT_EQ(select_entries(Store(scratch.path()).measurements().at(0)).at(0).record, kept);
  EXPECT_THAT(progress.str(), HasSubstr("0 of 2 incumbents were beaten"));
  EXPECT_THAT(progress.str(), testing::ContainsRegex("Worst regret .*: 2.9%, at indexed gate_up 8 rows"));

  EXPECT_NE(rerun_with_incumbent_slower_by({1.03, 1.03}), kWinnerAt8);
  EXPECT_EQ(read_table(scratch.path(), 90).entries.at(0).record["replaced"]["schedule"], name_of(kWinnerAt8));
}

TEST_F(Tuning, AnIncumbentThatIsWrongIsReplacedHoweverFast) {
  run(untuned_ep8({8}));
  backend.check = [](const Schedule& s) { return s == kWinnerAt8 ? "row 3 is wrong" : ""; };
  EXPECT_NE(run(untuned_ep8({8})).at(0).schedule, kWinnerAt8);
}

TEST_F(Tuning, CapturedSizesAreTunedExactlyAndReplaceTheSmallerOnes) {
  Profile profile = untuned_ep8({8, 64, 1024});
  profile.capture_sizes = {24, 96};
  EXPECT_THAT(profile.sizes(), ElementsAre(24, 96, 1024));
  const Task task = tuning_tasks(profile).at(1);
  EXPECT_THAT(task.unseen.draws, testing::Each(testing::Field(&Draw::tokens, 96)));
}

TEST_F(Tuning, AnotherArchitectureIsRefused) {
  Profile profile = untuned_ep8({8});
  profile.arch = 100;
  EXPECT_THAT([&] { run(profile); }, fails_with("--estimate"));
}

TEST_F(Tuning, ABrokenTableStopsTheRunBeforeItMeasures) {
  scratch.write("sm90.json", "{\"format\": 1");
  backend.check = [](const Schedule&) -> std::string { throw std::logic_error("measured"); };
  EXPECT_THAT([&] { run(untuned_ep8({8})); }, fails_with("sm90.json"));
}

TEST(Worker, ACrashAHangAndAnErrorEachCostOneCandidate) {
  WorkerBackend worker({CHORD_FAKE_WORKER}, std::chrono::seconds(2));
  EXPECT_EQ(worker.card().device, "NVIDIA H200");
  worker.load(tuning_tasks(untuned_ep8({8})).at(0).search);
  std::vector<Schedule> candidates;
  for (const int stages : {3, 4, 5, 7}) candidates.push_back({CHORD_MATH_WGMMA, 16, 128, stages, 2, 1, 0, 1});

  const std::vector<TrialResult> trials = try_all(worker, candidates);
  EXPECT_THAT(trials.at(0).rejection, HasSubstr("signal 9"));
  EXPECT_THAT(trials.at(1).rejection, HasSubstr("hung for 2 s"));
  EXPECT_THAT(trials.at(2).rejection, HasSubstr("illegal memory access"));
  EXPECT_EQ(trials.at(3).us, 120);
  EXPECT_THAT(worker.race({candidates.back()}, 0.1), ElementsAre(testing::Each(120)));
}

}  // namespace
}  // namespace chord
