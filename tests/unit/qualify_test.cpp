// The parts of `chord qualify` that need no GPU.
#include <sstream>

#include "qualify/passes.hpp"
#include "qualify/report.hpp"
#include "support/fake_backend.hpp"
#include "support/files.hpp"

namespace chord {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Qualifying : public testing::Test {
 protected:
  Qualifying() {
    backend.fake_card = {"NVIDIA RTX PRO 6000 Blackwell Server Edition", 120, 188, "580.1", "13.0"};
    backend.check = [this](const Schedule& s) {
      ++trials;
      return obstacle(s, profile.problems().front(), 120).value_or("");
    };
    profile.arch = 120;
  }

  std::vector<int> run(const Scratch& folder, int most_trials = INT32_MAX) {
    trials = 0;
    return tune_in_passes(backend, profile, folder.path(), messages,
                          {.out_of_time = [&] { return trials >= most_trials; }});
  }

  Profile profile = untuned_ep8({8, 16, 32, 128, 512, 1024, 2048});
  FakeBackend backend;
  int trials = 0;
  std::ostringstream messages;
  Scratch whole;
  Scratch scratch;
};

TEST_F(Qualifying, TheFirstPassSpansAllSizesAndEachSizeComesOnce) {
  profile.tokens = default_tokens();
  const std::vector<std::vector<int>> passes = passes_of(profile);
  EXPECT_THAT(passes.front(), ElementsAre(1, 4, 16, 64, 256, 1024, 4096, 16384));
  std::vector<int> all;
  for (const std::vector<int>& pass : passes) all.insert(all.end(), pass.begin(), pass.end());
  EXPECT_THAT(all, testing::UnorderedElementsAreArray(profile.tokens));
}

TEST_F(Qualifying, AStoppedRunKeepsItsWholePassesAndResumesToTheSameTable) {
  EXPECT_EQ(run(whole), profile.tokens);
  const int all_trials = trials;
  EXPECT_THAT(messages.str(), testing::Not(HasSubstr("rejected")));

  EXPECT_THAT(run(scratch, 10), ElementsAre());
  int spent = trials;
  EXPECT_THAT(run(scratch, all_trials - 40), ElementsAre(8, 32, 128, 512, 2048));
  spent += trials;
  EXPECT_EQ(run(scratch), profile.tokens);
  EXPECT_EQ(spent + trials, all_trials);
  EXPECT_EQ(read_file(table_path(scratch.path(), 120)), read_file(table_path(whole.path(), 120)));
  EXPECT_EQ(run(scratch), profile.tokens);
  EXPECT_EQ(trials, 0);
}

TEST_F(Qualifying, AMergedReportGivesTheTableAndKeepsTheVerdict) {
  run(whole);
  const std::filesystem::path file = write_report(Store(whole.path()), profile, backend.fake_card,
                                                  {{"Marlin 1", 8, 10, 20}, {"Marlin 1", 512, 30, 20}});
  const Store store(scratch.path());
  std::vector<Report> reports;
  const auto merge = [&](const std::filesystem::path& path) {
    return merge_files({path}, messages, [&](const std::string& text, const Json& document) {
      reports.emplace_back(text, document);
    });
  };
  store.add(merge(file));
  EXPECT_EQ(reports.at(0).add_to(store), 0U);
  EXPECT_EQ(read_file(table_path(scratch.path(), 120)), read_file(table_path(whole.path(), 120)));
  EXPECT_THAT(read_file(scratch.path() / "reports" / file.filename()), HasSubstr("decode-only"));

  const auto reading = [&](const std::string& from, const std::string& to) {
    return [&, path = scratch.write("bad.json", replaced(read_file(file), from, to))] { merge(path); };
  };
  EXPECT_THAT(reading("\"rtx-pro", "\"../rtx-pro"), fails_with("is not a card name"));
  EXPECT_THAT(reading("\"blocks\"", "\"bricks\""), fails_with("bad.json"));
  EXPECT_THAT(reading("\"wins\"", "\"gains\""), fails_with("wins"));
}

TEST(Verdicts, EachPhaseGoesByItsFastestPeer) {
  const auto verdict = [](double decode_us, double prefill_us) {
    return verdict_of({{"Slow", 1, 10, 40},
                       {"Slow", 4096, 100, 400},
                       {"Fast", 1, 10, decode_us},
                       {"Fast", 256, 10, decode_us},
                       {"Fast", 4096, 100, prefill_us}});
  };
  EXPECT_EQ(
      verdict(12, 150).text,
      "In decode, chord is 1.20x faster than Fast. In prefill, chord is 1.50x faster than Fast. Use chord.");
  EXPECT_THAT(verdict(12, 50).text,
              testing::EndsWith(
                  "In prefill, Fast is 2.00x faster than chord. So chord suits decode-only instances."));
  EXPECT_FALSE(verdict(12, 50).is_against());
  EXPECT_THAT(verdict(8, 150).text, HasSubstr("prefill-only"));
  EXPECT_TRUE(verdict(8, 50).is_against());
  EXPECT_THAT(verdict_of({}).text, HasSubstr("not known"));
  EXPECT_FALSE(verdict_of({}).is_against());
}

}  // namespace
}  // namespace chord
