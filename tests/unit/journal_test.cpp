// A run that is killed, runs out of time or fills the disk loses nothing.
#include "search/journal.hpp"

#include <sys/resource.h>

#include <csignal>
#include <sstream>
#include <thread>

#include "search/sweep.hpp"
#include "search/tune.hpp"
#include "support/fake_backend.hpp"
#include "support/files.hpp"
#include "tables/store.hpp"

namespace chord {
namespace {

namespace fs = std::filesystem;

std::map<std::string, std::string> files_beside_the_journal(const fs::path& folder) {
  std::map<std::string, std::string> files;
  for (const fs::path& path : fs::recursive_directory_iterator(folder)) {
    if (is_regular_file(path) && path.extension() != ".jsonl")
      files[relative(path, folder)] = read_file(path);
  }
  return files;
}

class Resuming : public testing::Test {
 protected:
  Resuming() {
    for (const Scratch* folder : {&scratch, &undisturbed})
      tune({&backend}, untuned_ep8({8}), folder->path(), progress);
    old_files = files_beside_the_journal(scratch.path());
    backend.check = [this](const Schedule&) { return on_trial(++trials), ""; };
    tune({&backend}, profile, undisturbed.path(), progress);
    all_trials = std::exchange(trials, 0);
  }

  TuneResult run(const TuneOptions& options = {}) {
    return tune({&backend}, profile, scratch.path(), progress, options);
  }

  void expect_a_rerun_to_finish_with(int missing_trials) {
    EXPECT_EQ(files_beside_the_journal(scratch.path()), old_files);
    trials = 0;
    on_trial = [](int) {};
    EXPECT_EQ(run().missing, 0U);
    EXPECT_EQ(trials, missing_trials);
    EXPECT_EQ(files_beside_the_journal(scratch.path()), files_beside_the_journal(undisturbed.path()));
    EXPECT_TRUE(fs::is_empty(scratch.path() / "journal"));
  }

  const Profile profile = untuned_ep8({8, 64, 512});
  Scratch scratch;
  Scratch undisturbed;
  FakeBackend backend;
  std::ostringstream progress;
  std::map<std::string, std::string> old_files;
  std::function<void(int)> on_trial = [](int) {};
  int trials = 0;
  int all_trials = 0;
};

TEST_F(Resuming, AfterAKillThatCutTheJournalMidLine) {
  const int done = all_trials / 2 + 3;
  on_trial = [&](int trial) {
    if (trial > done) raise(SIGKILL);
  };
  EXPECT_EXIT(run(), testing::KilledBySignal(SIGKILL), "");

  int cut = 0;
  for (const fs::path& path : fs::directory_iterator(scratch.path() / "journal")) {
    const std::string text = read_file(path);
    if (text.find("try") == std::string::npos || text.find("race") != std::string::npos) continue;
    fs::resize_file(path, text.size() - 20);
    ++cut;
  }
  ASSERT_EQ(cut, 1);
  expect_a_rerun_to_finish_with(all_trials - done + 1);
}

TEST_F(Resuming, AfterTheBudgetRanOut) {
  const TuneResult result = run({.out_of_time = [this] { return trials == 50; }});
  EXPECT_EQ(result.points, 6U);
  EXPECT_EQ(result.missing, 5U);
  expect_a_rerun_to_finish_with(all_trials - 50);
}

/// Exits with the status of `body`, run where no file can grow past `bytes`.
void with_files_up_to(rlim_t bytes, const std::function<void()>& body) {
  std::signal(SIGXFSZ, SIG_IGN);
  const rlimit limit{bytes, RLIM_INFINITY};
  setrlimit(RLIMIT_FSIZE, &limit);
  std::exit(guarded(body));
}

TEST_F(Resuming, AfterTheDiskFilledUpUnderTheJournal) {
  EXPECT_EXIT(with_files_up_to(10, [&] { run(); }), testing::ExitedWithCode(CHORD_INTERNAL_ERROR), "");
  expect_a_rerun_to_finish_with(all_trials);
}

// Another layout's entries make the table the largest file, so the measurements are written and it is not.
TEST_F(Resuming, AfterTheDiskFilledUpUnderTheTable) {
  FakeBackend other;
  Profile masked = untuned_ep8(default_tokens());
  masked.layouts = {CHORD_LAYOUT_MASKED};
  for (const Scratch* folder : {&scratch, &undisturbed}) tune({&other}, masked, folder->path(), progress);
  old_files = files_beside_the_journal(scratch.path());
  EXPECT_EXIT(with_files_up_to(old_files.at("sm90.json").size(), [&] { run(); }),
              testing::ExitedWithCode(CHORD_INTERNAL_ERROR), "");
  expect_a_rerun_to_finish_with(0);
}

TEST(Journal, ServesOnlyTheSameKernelCardAndMethodAndRemembersFaults) {
  const Scratch scratch;
  FakeBackend backend;
  int calls = 0;
  backend.check = [&](const Schedule&) -> std::string { throw BackendLost(fmt::format("hang {}", ++calls)); };
  const auto reason_under = [&](const Conditions& conditions) {
    Journal journal(backend, scratch.path(), conditions, [] { return false; });
    journal.load(tuning_tasks(untuned_ep8({8})).at(0).search);
    return try_all(journal, {{CHORD_MATH_MMA, 32, 128, 3, 2, 1, 0, 1}}).at(0).rejection;
  };
  Card other = backend.fake_card;
  other.device = "NVIDIA H100";
  EXPECT_EQ(reason_under({"abc", backend.fake_card, "1"}), "hang 1");
  EXPECT_EQ(reason_under({"abd", backend.fake_card, "1"}), "hang 2");
  EXPECT_EQ(reason_under({"abc", other, "1"}), "hang 3");
  EXPECT_EQ(reason_under({"abc", backend.fake_card, "2"}), "hang 4");
  EXPECT_EQ(reason_under({"abc", backend.fake_card, "1"}), "hang 1");
}

}  // namespace
}  // namespace chord
