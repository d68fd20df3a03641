// Spreading a run over GPUs and over jobs.
#include <atomic>
#include <sstream>
#include <thread>

#include "search/tune.hpp"
#include "support/fake_backend.hpp"
#include "support/files.hpp"
#include "tables/store.hpp"

namespace chord {
namespace {

class Spreading : public testing::Test {
 protected:
  Spreading() { tune({&backend}, profile, whole.path(), messages); }

  std::vector<std::filesystem::path> shards(int count) {
    std::vector<std::filesystem::path> files;
    for (int index = count; index > 0; --index)
      files.push_back(
          tune({&backend}, profile, scratch.path(), messages, {.shard = Shard{index, count}}).shard_file);
    return files;
  }

  void expect_the_whole_runs_files() const {
    for (const char* file :
         {"sm90.json", "generated/sm90.hpp", "measurements/h200/indexed-e48-n4096-k7040.json"})
      EXPECT_EQ(read_file(scratch.path() / file), read_file(whole.path() / file));
  }

  const Profile profile = untuned_ep8({1, 8, 64, 512, 4096});
  FakeBackend backend;
  std::ostringstream messages;
  Scratch whole;
  Scratch scratch;
};

TEST_F(Spreading, MergedShardsGiveTheTableOfOneRun) {
  std::vector<std::filesystem::path> files = shards(12);  // two have no point
  EXPECT_FALSE(exists(table_path(scratch.path(), 90)));
  files.push_back(files.back());
  Store(scratch.path()).add(merge_files(files, messages));
  expect_the_whole_runs_files();
  EXPECT_THAT(messages.str(), testing::Not(testing::HasSubstr("warning")));
}

TEST_F(Spreading, AMissingShardIsNamedAndAConflictRefused) {
  const std::vector<std::filesystem::path> files = shards(3);
  merge_files({files[0], files[2]}, messages);
  EXPECT_THAT(messages.str(), testing::HasSubstr("of 3 shards, these are missing: 2."));
  const std::filesystem::path other =
      scratch.write("other.json", replaced(read_file(files[0]), "580.1", "580.2"));
  EXPECT_THAT([&] { merge_files({files[0], other}, messages); }, fails_with("hold different measurements"));
}

TEST_F(Spreading, TwoDevicesWorkAtOnceAndGiveTheSameTable) {
  std::array<FakeBackend, 2> devices;
  std::array<std::atomic<bool>, 2> started{};
  for (const int i : {0, 1}) {
    devices.at(i).check = [&, i](const Schedule&) {
      started.at(i) = true;
      for (int waited = 0; waited < 5000 && !started.at(1 - i); ++waited)
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      if (!started.at(1 - i)) throw std::logic_error("the other device never started");
      return "";
    };
  }
  tune({&devices[0], &devices[1]}, profile, scratch.path(), messages);
  expect_the_whole_runs_files();

  devices[1].fake_card.device = "NVIDIA H100";
  EXPECT_THAT(
      [&] {
        tune({&devices[0], &devices[1]}, profile, scratch.path(), messages);
      },
      fails_with("of one kind"));
}

}  // namespace
}  // namespace chord
