// No command makes a size slower than what ran before, or loses an entry.
#include <random>
#include <set>
#include <sstream>

#include "resolver/builtin.hpp"
#include "search/tune.hpp"
#include "support/fake_backend.hpp"
#include "support/files.hpp"
#include "tables/replay.hpp"
#include "verify/table_checks.hpp"

namespace chord {
namespace {

namespace fs = std::filesystem;

/// A GPU on which a time jumps whenever each expert needs another tile. Each schedule also has a fixed and a
/// rising cost of its own, so that times cross between the cliffs too, and suffers from skew in its own way.
class CliffBackend : public FakeBackend {
 public:
  explicit CliffBackend(uint64_t seed) : seed_(seed), noise_(seed) {}

  bool feels_skew = true;

  void load(const Scenario& scenario) override { FakeBackend::load(scenario_ = scenario); }
  Trial try_candidate(const Schedule& schedule) override { return {"", times(schedule)}; }

  std::vector<Times> race(const std::vector<Schedule>& schedules, double /*seconds*/) override {
    std::vector<Times> all(schedules.size());
    std::ranges::transform(schedules, all.begin(), [&](const Schedule& s) { return times(s); });
    return all;
  }

  [[nodiscard]] double true_us(const Schedule& s, const Problem& problem, int64_t rows,
                               Traffic traffic = Traffic::kUniform) const {
    uint64_t bits = std::hash<std::string>{}(name_of(s)) * (2 * seed_ + 1) >> 16;
    const auto luck = [&] {
      return 1 + 0.2 * static_cast<double>(std::exchange(bits, bits >> 8) % 256) / 256;
    };
    const int tiles = ceil_div(static_cast<int>(std::max<int64_t>(rows, 1)), problem.experts * s.block_m);
    const double fixed = luck() * (60 + s.block_m / 4.0) * std::min(tiles, 8);
    const double us = fixed + luck() * static_cast<double>(rows) / problem.experts;
    return feels_skew && traffic == Traffic::kSkewed ? us * luck() : us;
  }

 private:
  Times times(const Schedule& schedule) {
    Times us;
    for (const Draw& draw : scenario_.draws) {
      const double error = 0.002 * (static_cast<double>(noise_() % 2001) / 1000 - 1);
      us.push_back(true_us(schedule, scenario_.problem, draw.expected_rows(), draw.traffic) * (1 + error));
    }
    return us;
  }

  uint64_t seed_;
  std::mt19937_64 noise_;
  Scenario scenario_;
};

Resolver served_from(const fs::path& folder, const std::string& card = "h200") {
  return resolver_over(read_table(folder, 90), card, 132);
}

std::set<std::pair<Problem, int64_t>> measured_sizes(const fs::path& folder) {
  std::set<std::pair<Problem, int64_t>> sizes;
  for (const auto& [entry, record] : read_table(folder, 90).entries)
    sizes.emplace(entry.problem, record["rows"]);
  return sizes;
}

void expect_never_slower(const CliffBackend& gpu, const Resolver& before, const Resolver& after,
                         Profile profile) {
  constexpr double kNoise = 1.005;
  profile.layouts = {CHORD_LAYOUT_INDEXED, CHORD_LAYOUT_LAYER};
  for (const Problem& problem : profile.problems()) {
    for (int tokens = 1; tokens <= 40000; ++tokens) {
      const int64_t rows = profile.draw(Traffic::kUniform, tokens, 0).expected_rows();
      const Schedule old = before.resolve(problem, rows).schedule;
      const Schedule now = after.resolve(problem, rows).schedule;
      if (old == now) continue;
      for (const Traffic traffic : {Traffic::kUniform, Traffic::kSkewed}) {
        ASSERT_LE(gpu.true_us(now, problem, rows, traffic), kNoise * gpu.true_us(old, problem, rows, traffic))
            << name_of(problem) << " at " << rows << " rows: " << name_of(now) << " replaced "
            << name_of(old);
      }
    }
  }
}

class NeverSlower : public testing::TestWithParam<int> {};

TEST_P(NeverSlower, AfterAnySequenceOfTuneMergeAndReplay) {
  std::mt19937_64 random(GetParam());
  CliffBackend gpu(GetParam());
  const std::string card = GetParam() % 4 == 3 ? "gh200" : "h200";  // which borrows the built-in entries
  gpu.fake_card.device = card;
  Profile profile = GetParam() % 4 == 0 ? untuned_ep8({}) : kimi_ep8({});
  profile.card = card;
  if (GetParam() % 4 == 2) std::swap(profile.ep, profile.tp);
  const auto sizes = [&](size_t most) {
    std::set<int> drawn;
    for (size_t count = 1 + random() % most; drawn.size() < count;)
      drawn.insert(static_cast<int>(
          std::exp2(6 + static_cast<double>(random() % 800) / 100 - (random() % 5 == 0 ? 6 : 0))));
    return std::vector<int>(drawn.begin(), drawn.end());
  };

  const Scratch scratch;
  const Store store(scratch.path());
  std::vector<std::vector<fs::path>> unmerged;
  std::ostringstream log;
  int changes = 0;
  for (int step = 0; step < 12; ++step) {
    const Resolver before = served_from(scratch.path(), card);
    const auto sizes_before = measured_sizes(scratch.path());
    const std::string table_before = format_table(store.table(90));
    profile.tokens = step % 4 == 3 ? profile.tokens : sizes(3);
    profile.capture_sizes = random() % 4 == 0 ? sizes(2) : std::vector<int>{};
    const uint64_t command = step == 0 ? 0 : random() % 6;
    if (command <= 1) {
      tune({&gpu}, profile, scratch.path(), log);
    } else if (command == 2 || (command == 3 && unmerged.empty())) {  // merged later, on another table
      auto& files = unmerged.emplace_back();
      for (const int index : {1, 2, 3})
        files.push_back(tune({&gpu}, profile, scratch.path(), log, {.shard = Shard{index, 3}}).shard_file);
      files.resize(2 + random() % 2);
    } else if (command == 3) {
      store.add(merge_files(unmerged[random() % unmerged.size()], log));
    } else if (command == 4 && !store.measurements().empty()) {
      replay_all(store, store, std::nullopt);
      EXPECT_EQ(format_table(store.table(90)), table_before);
    } else {  // as when only the table is copied to another machine
      fs::remove_all(scratch.path() / "measurements");
      tune({&gpu}, profile, scratch.path(), log);
    }

    SCOPED_TRACE(fmt::format("step {}, command {}", step, command));
    expect_never_slower(gpu, before, served_from(scratch.path(), card), profile);
    EXPECT_THAT(measured_sizes(scratch.path()), testing::IsSupersetOf(sizes_before));
    EXPECT_THAT(check_tables(store).failures, testing::IsEmpty());
    changes += format_table(store.table(90)) != table_before ? 1 : 0;
  }
  EXPECT_GE(changes, 3);  // a tuner that wrote nothing would pass all the rest
}

INSTANTIATE_TEST_SUITE_P(Seeds, NeverSlower, testing::Range(0, 16));

TEST(RetunedFiles, MergeIntoAnEmptyFolderAsTheSameTable) {
  const Scratch owner, other;
  std::ostringstream log;
  for (const int seed : {1, 2, 3}) {  // as when the kernels change
    CliffBackend gpu(seed);
    gpu.feels_skew = false;
    tune({&gpu}, untuned_ep8({256, 1024, 4096}), owner.path(), log);
  }
  const std::vector<fs::path> files(fs::directory_iterator(owner.path() / "measurements" / "h200"), {});
  EXPECT_THAT(Store(other.path()).add(merge_files(files, log)), testing::IsEmpty());
  EXPECT_EQ(format_table(read_table(other.path(), 90)), format_table(read_table(owner.path(), 90)));
}

TEST(OneSize, ReachesOnlyAsFarAsItWins) {
  CliffBackend gpu(1);
  gpu.feels_skew = false;  // so that one schedule is the best under both kinds of traffic
  const Scratch scratch;
  const Resolver before = served_from(scratch.path());
  std::ostringstream log;
  tune({&gpu}, kimi_ep8({2560}), scratch.path(), log);
  const Resolver after = served_from(scratch.path());
  expect_never_slower(gpu, before, after, kimi_ep8({}));
  const Problem problem = kimi_ep8({}).problems().at(0);
  for (const int64_t rows : {2500, 2560}) {
    EXPECT_LT(gpu.true_us(after.resolve(problem, rows).schedule, problem, rows),
              0.995 * gpu.true_us(before.resolve(problem, rows).schedule, problem, rows));
  }
}

TEST(OneSize, ThatAnEarlierReleaseTunedDoesNotHideTheBuiltInEntriesOfOthers) {
  const Scratch scratch;
  scratch.write("sm90.json",
                R"({"format": 1, "arch": "sm90", "entries": [{"card": "h200", "layout": "indexed",
    "experts": 48, "n": 4096, "k": 7168, "rows_min": 1280, "rows_max": 5120, "rows": 2560, "source": "measured",
    "schedule": "mma-m16-n128-s2-c2-p1-k0-e0", "routing": "top 8 of 384: 12 draws, uniform and skewed, of 2560 tokens"}]})");
  const Resolver resolver = served_from(scratch.path());
  const auto schedule_at = [&](int64_t rows) {
    return resolver.resolve(kimi_ep8({}).problems().at(0), rows).schedule;
  };
  EXPECT_EQ(schedule_at(2560).block_m, 16);
  EXPECT_NE(schedule_at(4096).block_m, 16);
}

}  // namespace
}  // namespace chord
