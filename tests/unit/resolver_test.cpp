#include "resolver/resolver.hpp"

#include <set>

#include "resolver/builtin.hpp"
#include "resolver/environment.hpp"
#include "resolver/heuristic.hpp"
#include "resolver/json_fields.hpp"
#include "resolver/table.hpp"
#include "search/space.hpp"
#include "support/files.hpp"

namespace chord {
namespace {

using testing::HasSubstr;

constexpr Problem kGateUp{CHORD_LAYOUT_INDEXED, 48, 4096, 7168};
constexpr Schedule kOnH100{CHORD_MATH_MMA, 32, 256, 3, 2, 1, 1, 1};
constexpr Schedule kOnH200{CHORD_MATH_WGMMA, 64, 512, 4, 1, 1, 1, 1};

Resolver resolver_for(const char* device, Pins pins = {}) {
  return {{90, card_of(device), 132},
          {{"h100", kGateUp, 0, 99, kOnH100, true}, {"h200", kGateUp, 0, 99, kOnH200, true}},
          pins};
}

Environment environment_of(const std::map<std::string, std::string>& variables) {
  return read_environment(
      [&](const char* name) { return variables.contains(name) ? variables.at(name).c_str() : nullptr; });
}

TEST(Resolver, SaysWhetherAnEntryIsExactOrBorrowed) {
  const std::vector<std::tuple<const char*, chord_origin, std::string>> cards{
      {"NVIDIA H200", CHORD_ORIGIN_EXACT, "h200"},
      {"NVIDIA H100 80GB HBM3", CHORD_ORIGIN_EXACT, "h100"},
      {"NVIDIA H200 NVL", CHORD_ORIGIN_BORROWED, "h200"},
      {"NVIDIA GH200 480GB", CHORD_ORIGIN_BORROWED, "h200"},
      {"NVIDIA H100 PCIe", CHORD_ORIGIN_BORROWED, "h100"},
      {"NVIDIA H20", CHORD_ORIGIN_BORROWED, "h100"}};
  for (const auto& [device, origin, card] : cards) {
    const Resolver resolver = resolver_for(device);
    const chord_resolution found = resolver.resolve(kGateUp, 99);
    EXPECT_EQ(found.origin, origin) << device;
    EXPECT_EQ(found.card, card) << device;
    EXPECT_EQ(found.schedule, card == "h200" ? kOnH200 : kOnH100);
    EXPECT_EQ(resolver.resolve(kGateUp, 100).origin, CHORD_ORIGIN_HEURISTIC);
  }
}

TEST(Resolver, TheEarlierEntryWinsButAnEstimateYieldsToAnyMeasurement) {
  const auto winner = [](const Entry& first) {
    return Resolver({90, "h200", 132}, {first, {"h200", kGateUp, 0, 9, kOnH200, true}})
        .resolve(kGateUp, 5)
        .schedule;
  };
  EXPECT_EQ(winner({"h200", kGateUp, 0, 9, kOnH100, true}), kOnH100);
  EXPECT_EQ(winner({"h200", kGateUp, 0, 9, kOnH100, false}), kOnH200);
}

TEST(Resolver, TheLayerTakesTheIndexedEntryUnlessItsOwnRanksAsHigh) {
  Problem layer = kGateUp;
  layer.layout = CHORD_LAYOUT_LAYER;
  const std::vector<Entry> entries{{"h100", kGateUp, 0, 99, kOnH100, true},
                                   {"h200", kGateUp, 0, 99, kOnH100, true},
                                   {"h200", layer, 0, 9, kOnH200, true}};
  EXPECT_EQ(Resolver({90, "h200", 132}, entries).resolve(layer, 9).schedule, kOnH200);
  EXPECT_EQ(Resolver({90, "h200", 132}, entries).resolve(layer, 10).schedule, kOnH100);
  EXPECT_EQ(Resolver({90, "h100", 132}, entries).resolve(layer, 9).schedule, kOnH100);
}

TEST(Resolver, AnotherGroupSizesEntryServesUntilThereIsOneOfItsOwn) {
  const Problem coarse = kGateUp.as(find_format("int4", "bf16", 128));
  Schedule own = kOnH200;
  own.block_m /= 2;
  const Entry of_32{"h200", kGateUp, 0, 99, kOnH200, true};
  const Resolver resolver({90, "h200", 132}, {of_32, {"h200", coarse, 0, 9, own, true}});
  EXPECT_EQ(resolver.resolve(coarse, 9).schedule, own);
  EXPECT_EQ(resolver.resolve(coarse, 10).schedule, kOnH200);
  EXPECT_EQ(resolver.resolve(kGateUp, 9).schedule, kOnH200);
  EXPECT_EQ(resolver.resolve(coarse, 10).origin, CHORD_ORIGIN_EXACT);
}

TEST(Resolver, ThisCardsEntryComesBeforeAnothersOfTheSameGroupSize) {
  const Problem coarse = kGateUp.as(format_named("int4-g128"));
  const Resolver resolver({90, "h100", 132},
                          {{"h200", coarse, 0, 99, kOnH200, true}, {"h100", kGateUp, 0, 99, kOnH100, true}});
  EXPECT_EQ(resolver.best_entry(coarse, 8)->card, "h100");
}

TEST(Resolver, AFormatWithNoEntryBorrowsFromOneWithRowsOfItsSize) {
  const Problem nvfp4 = kGateUp.as(format_named("nvfp4"));
  Schedule own = kOnH200;
  own.block_m /= 2;
  const Resolver resolver({90, "h200", 132},
                          {{"h200", kGateUp, 0, 99, kOnH200, true}, {"h200", nvfp4, 0, 9, own, true}});
  EXPECT_EQ(resolver.resolve(nvfp4, 9).schedule, own);
  for (const char* name : {"nvfp4", "mxfp4", "int4-zeros-fp16"}) {
    const chord_resolution found = resolver.resolve(kGateUp.as(format_named(name)), 10);
    EXPECT_EQ(found.schedule, kOnH200) << name;
    EXPECT_EQ(found.origin, CHORD_ORIGIN_BORROWED) << name;
  }
  EXPECT_EQ(resolver.resolve(kGateUp.as(format_named("mxfp4-fp8")), 9).origin, CHORD_ORIGIN_HEURISTIC);
}

TEST(Resolver, ABorrowedScheduleKeepsItsTileWhereTheFormatLacksItsKernel) {
  const Problem mxfp4 = kGateUp.as(format_named("mxfp4"));
  ASSERT_NE(obstacle(kOnH100, mxfp4, 90), std::nullopt);
  EXPECT_EQ(name_of(resolver_for("NVIDIA H100").resolve(mxfp4, 9).schedule), "wgmma-m32-n256-s3-c2-p1-k1-e1");
}

TEST(Resolver, EveryFormatSurvivesATablesKeyAndHasAHeuristicThatRuns) {
  for (int format = 0; format < kFormatCount; ++format) {
    const Problem problem = kGateUp.as(format);
    Json key;
    set_problem_fields(key, problem);
    EXPECT_EQ(problem_fields(key), problem) << key;
    for (const int64_t rows : {0, 8, 5000, CHORD_MAX_ROWS})
      EXPECT_EQ(obstacle(heuristic_schedule(problem, rows, 90, 132), problem, 90), std::nullopt) << key;
  }
}

TEST(Resolver, AFormatWithTablesCompilesOnlyTheVariantsThatItsEntriesUse) {
  std::set<int> tuned;
  std::set<std::pair<int, const Variant*>> used;
  for (const int arch : kArchs) {
    const std::vector<Entry> entries = builtin_entries(arch);
    const Resolver resolver({arch, entries.front().card, 132}, entries);
    for (const Entry& entry : entries) {
      tuned.insert(entry.problem.format);
      used.emplace(entry.problem.format, variant_of(entry.schedule, entry.problem.format));
      for (int format = 0; format < kFormatCount && !entry.measured; ++format) {
        if (!format_runs_on(format, arch)) continue;
        const Schedule borrowed = resolver.resolve(entry.problem.as(format), entry.rows_min).schedule;
        used.emplace(format, variant_of(borrowed, format));
      }
    }
  }
  ASSERT_TRUE(tuned.contains(format_named("mxfp4")));
  for (const int format : tuned) {
    for (const Variant& variant : kVariants) {
      EXPECT_EQ(is_compiled(variant, format), used.contains({format, &variant}))
          << kFormats.at(format).name << ", variant " << &variant - kVariants.data();
    }
  }
}

TEST(Resolver, TheHeuristicKeepsFourStagesBesideASecondCta) {
  for (int rows = 1; rows < 8 * kGateUp.experts; ++rows) {
    const Schedule s = heuristic_schedule(kGateUp, rows, 90, 132);
    EXPECT_EQ(s.ctas_per_sm, 2) << rows;
    EXPECT_GE(s.stages, 4) << rows;
  }
  for (int64_t rows_per_expert = 1; rows_per_expert < 8; ++rows_per_expert) {
    EXPECT_EQ(name_of(heuristic_schedule(kGateUp, rows_per_expert * kGateUp.experts, 90, 132)),
              rows_per_expert < 4 ? "mma-m32-n128-s6-c2-p1-k1-e0" : "wgmma-m32-n256-s4-c2-p1-k1-e0");
  }
}

TEST(Resolver, TheHeuristicTakesTheWidestPanelsOnlyWhereALongCallFillsThem) {
  const auto block_n = [](int experts, int n, int arch = 90) {
    return heuristic_schedule({CHORD_LAYOUT_INDEXED, experts, n, 7168}, int64_t{32} * experts, arch, 132)
        .block_n;
  };
  EXPECT_EQ(block_n(384, 512), 512);
  EXPECT_EQ(block_n(384, 768), 256);
  EXPECT_EQ(block_n(24, 512), 256);
  EXPECT_EQ(block_n(384, 512, 100), 256);
}

TEST(Resolver, TheHeuristicLeavesEveryCtaSeveralItemsOfAShortK) {
  const auto panels = [](int experts, int n) {
    return heuristic_schedule({CHORD_LAYOUT_INDEXED, experts, n, 256}, int64_t{80} * experts, 90, 132)
        .panels_per_item;
  };
  EXPECT_EQ(panels(384, 7168), 28);
  EXPECT_EQ(panels(192, 7168), 14);
  EXPECT_EQ(panels(48, 7168), 4);
}

TEST(Resolver, TheHeuristicGivesFp8TheTallestTiles) {
  const int64_t rows = int64_t{400} * kGateUp.experts;
  EXPECT_EQ(heuristic_schedule(kGateUp, rows, 90, 132).block_m, 144);
  EXPECT_EQ(heuristic_schedule(kGateUp.as(find_format("mxfp4", "fp8")), rows, 90, 132).block_m, 184);
}

TEST(Resolver, Fp8NeedsHopper) {
  EXPECT_THAT([] { heuristic_schedule(kGateUp.as(find_format("mxfp4", "fp8")), 8, 100, 132); },
              fails_with("need WGMMA, which SM100 does not have"));
}

TEST(Resolver, EstimatesAloneAreNoMeasurements) {
  EXPECT_TRUE(resolver_for("H20").has_measurements());
  EXPECT_FALSE(Resolver({100, "b200", 148}, {{"b200", kGateUp, 0, 9, kOnH100, false}}).has_measurements());
}

TEST(Resolver, TheHeuristicAndEveryCandidateCanRun) {
  for (const int arch : kArchs) {
    for (const int experts : {1, 48, 384, 1024}) {
      for (const int k : {32, 96, 256, 448, 512, 7168}) {
        const Problem problem{CHORD_LAYOUT_MASKED, experts, 520, k};
        for (const int64_t rows : {0, 1, 5000, CHORD_MAX_ROWS}) {
          EXPECT_EQ(obstacle(heuristic_schedule(problem, rows, arch, 132), problem, arch), std::nullopt);
          EXPECT_FALSE(first_candidates(problem, rows, arch).empty());
        }
        for (const Schedule& s : unpruned_candidates(problem, 1, arch)) {
          ASSERT_EQ(obstacle(s, problem, arch), std::nullopt) << name_of(s);
          for (const Schedule& v : variations(s, problem, arch))
            ASSERT_EQ(obstacle(v, problem, arch), std::nullopt) << name_of(v);
        }
      }
    }
  }
}

TEST(Resolver, AScheduleThatIsGoneFallsBackWithANotice) {
  const Resolver resolver({90, "h200", 132},
                          {{"h200", kGateUp, 0, 9, parse_schedule("wgmma-m256-n320-s40-c1-p1-k0-e1"), true}});
  EXPECT_EQ(name_of(resolver.resolve(kGateUp, 1).schedule), "wgmma-m184-n256-s3-c1-p1-k0-e1");
  EXPECT_THAT(resolver.notices(), testing::ElementsAre(HasSubstr("wgmma-m256-n320")));
}

TEST(Resolver, BatchInvariantModeFixesTheMathAndTurnsStreamKOff) {
  Options options{};
  options.batch_invariant = true;
  const Resolver resolver = resolver_for("H100");
  EXPECT_EQ(name_of(resolver.resolve(kGateUp, 1, options).schedule), "wgmma-m32-n256-s3-c2-p1-k0-e1");
  options.schedule = &kOnH200;
  EXPECT_THAT([&] { std::ignore = resolver.resolve(kGateUp, 1, options); },
              fails_with("not batch-invariant"));
}

TEST(Resolver, AnSmLimitGetsOneCtaForEachSm) {
  Options options{};
  options.sm_limit = 100;
  EXPECT_EQ(name_of(resolver_for("H100").resolve(kGateUp, 1, options).schedule),
            "mma-m32-n256-s8-c1-p1-k1-e1");
  options.sm_limit = 132;
  EXPECT_EQ(resolver_for("H100").resolve(kGateUp, 1, options).schedule, kOnH100);
}

TEST(Resolver, PinsHoldAndTheRestAdapts) {
  const auto pinned = [](const std::map<std::string, std::string>& variables) {
    return name_of(resolver_for("H200", environment_of(variables).pins).resolve(kGateUp, 1).schedule);
  };
  EXPECT_EQ(pinned({{"CHORD_W4A16_BM", ""}}), name_of(kOnH200));
  EXPECT_EQ(pinned({{"CHORD_W4A16_STAGES", "2"}}), "wgmma-m64-n512-s2-c1-p1-k1-e1");
  EXPECT_EQ(pinned({{"CHORD_W4A16_BM", "184"}}), "wgmma-m184-n256-s3-c1-p1-k1-e1");
  EXPECT_EQ(pinned({{"CHORD_W4A16_BN", "256"}, {"CHORD_W4A16_CTAS", "2"}}), "wgmma-m56-n256-s3-c2-p1-k1-e1");
  EXPECT_THAT([&] { pinned({{"CHORD_W4A16_BN", "64"}}); }, fails_with("block_n 64"));
  EXPECT_THAT([&] { pinned({{"CHORD_W4A16_BM", "12"}}); }, fails_with("multiple of 8"));
  EXPECT_THAT([&] { pinned({{"CHORD_W4A16_CTAS", "two"}}); }, fails_with("CHORD_W4A16_CTAS=two"));
}

TEST(Resolver, ChordTablesLoadsWholeOrFails) {
  const Scratch scratch;
  const auto load = [](const std::string& folder) { return environment_of({{"CHORD_TABLES", folder}}); };
  EXPECT_EQ(load(CHORD_SOURCE_DIR "/tables").tables.at(90).entries.size(), builtin_entries(90).size());
  EXPECT_THAT([&] { load(scratch.path() / "missing"); }, fails_with("missing: not a folder"));
  EXPECT_THAT([&] { load(scratch.path()); }, fails_with("holds no table"));
  scratch.write("sm100.json", "{");
  EXPECT_THAT([&] { load(scratch.path()); }, fails_with("sm100.json"));
}

TEST(BuiltinTables, AgreeWithTheJsonAtEveryEdge) {
  const std::vector<Entry> entries = read_table(CHORD_SOURCE_DIR "/tables", 90).plain_entries();
  ASSERT_FALSE(entries.empty());
  for (const char* card : {"h200", "h100"}) {
    const Resolver compiled({90, card, 132}, builtin_entries(90));
    const Resolver loaded({90, card, 132}, entries);
    for (const Entry& e : entries) {
      for (const int64_t rows :
           {e.rows_min - 1, e.rows_min, e.rows_min + 1, e.rows_max - 1, e.rows_max, e.rows_max + 1}) {
        const chord_resolution a = compiled.resolve(e.problem, rows);
        const chord_resolution b = loaded.resolve(e.problem, rows);
        ASSERT_EQ(std::tie(a.schedule, a.origin, a.rows_min, a.rows_max),
                  std::tie(b.schedule, b.origin, b.rows_min, b.rows_max));
        const bool own = e.card == card && rows >= e.rows_min && rows <= e.rows_max;
        ASSERT_TRUE(!own || (a.origin == CHORD_ORIGIN_EXACT && a.rows_min == e.rows_min));
      }
    }
  }
}

}  // namespace
}  // namespace chord
