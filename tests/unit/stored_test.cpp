// Stored tables, laid over other entries.
#include <sstream>

#include "resolver/overlay.hpp"
#include "support/files.hpp"

namespace chord {
namespace {

const Target kH200{90, "h200", 132};
constexpr Problem kGateUp{CHORD_LAYOUT_INDEXED, 48, 4096, 7168};

TEST(Stored, TablesResolveAsTheyDid) {
  std::vector<Entry> entries;
  for (const char* release : {"7751561", "4062f1a"}) {
    const auto folder = std::filesystem::path(CHORD_SOURCE_DIR) / "tests/stored" / release;
    entries = laid_over(read_table(folder / "tables", 90), entries, kH200);
    const Resolver resolver(kH200, entries);
    const auto name_at = [&](const Problem& problem, int64_t rows) {
      const chord_resolution found = resolver.resolve(problem, rows);
      return found.origin == CHORD_ORIGIN_HEURISTIC ? "heuristic" : name_of(found.schedule);
    };
    std::istringstream lines(read_file(folder / "schedules.txt"));
    std::string layout;
    std::string format;
    std::string before;
    std::string schedule;
    Problem problem{};
    for (int64_t rows = 0;
         lines >> layout >> problem.experts >> problem.n >> problem.k >> format >> rows >> schedule;) {
      problem = problem.in(parse_layout(layout)).as(format_named(format));
      EXPECT_EQ(name_at(problem, rows), schedule) << name_of(problem) << " at " << rows;
      if (rows > 0) {
        EXPECT_EQ(name_at(problem, rows - 1), before) << name_of(problem) << " under " << rows;
      }
      before = schedule;
    }
    EXPECT_TRUE(lines.eof() && !before.empty());
  }
}

/// Whether it serves `problem` at these rows, over a built-in entry for 0 to 99.
bool users_entry_serves(const char* stored, const Problem& problem, int64_t rows) {
  Json record = parse_json(R"({"card": "h200", "layout": "indexed", "experts": 48, "n": 4096, "k": 7168,
    "rows_min": 0, "rows_max": 999, "schedule": "mma-m32-n128-s4-c2-p1-k1-e1", "source": "measured"})");
  record.update(parse_json(stored));
  const Entry built_in{"h200", problem, 0, 99, parse_schedule("wgmma-m64-n512-s4-c1-p1-k1-e1"), true};
  const Resolver resolver(kH200, laid_over({90, {parse_entry(record)}}, {built_in}, kH200));
  return resolver.resolve(problem, rows).from_environment != 0;
}

TEST(Stored, ARaceAtOneSizeLeavesOtherSizesToTheBuiltInEntriesOfEitherGroupSize) {
  for (const Problem& problem : {kGateUp, kGateUp.as(format_named("int4-g128"))}) {
    EXPECT_TRUE(users_entry_serves(R"({"rows": 50, "routing": "draws of 50 tokens"})", problem, 8));
    EXPECT_FALSE(users_entry_serves(R"({"rows": 500, "routing": "draws of 500 tokens"})", problem, 99));
    EXPECT_TRUE(users_entry_serves(R"({"rows": 500, "routing": "draws of 500 tokens"})", problem, 100));
    EXPECT_TRUE(users_entry_serves(R"({"rows": 500, "routing": "draws of 8, 500 tokens"})", problem, 8));
    EXPECT_TRUE(
        users_entry_serves(R"({"rows": 500, "routing": "draws of 500 tokens", "probed": true})", problem, 8));
  }
}

TEST(Stored, WhatWasTunedInGroupsOf128SaysNothingAgainstGroupsOf32) {
  EXPECT_FALSE(
      users_entry_serves(R"({"weights": "int4", "activations": "bf16", "group_size": 128})", kGateUp, 8));
}

}  // namespace
}  // namespace chord
