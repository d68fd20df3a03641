// The benchmark, on real kernels.
#include "bench/printers.hpp"
#include "harness.hpp"
#include "resolver/heuristic.hpp"
#include "resolver/json_fields.hpp"

namespace chord {
namespace {

class Benchmarks : public GpuTest {
 protected:
  Json run(chord_layout layout, BenchOptions options) {
    Profile profile{"small", "", arch(), 8, 2, 512, 256, 2, 1, {layout}, {}, {}};
    profile.format = bare_under_test().format;
    profile.group_size = bare_under_test().group_size();
    const BenchCase bench_case{layout, "decode", 16};
    options.seconds = 0.01;
    Bench bench(options, peers_);
    bench.run(profile, bench_case, draw_of(profile, bench_case, Traffic::kUniform));
    return parse_json(format_json(bench.report()))["cases"][0];
  }

 private:
  std::deque<Peer> peers_;
};

TEST_F(Benchmarks, AGemmGetsATimeWithItsSpread) {
  for (const chord_layout layout : {CHORD_LAYOUT_INDEXED, CHORD_LAYOUT_CONTIGUOUS, CHORD_LAYOUT_MASKED}) {
    const Json result = run(layout, {});
    ASSERT_EQ(result["projections"].size(), 2U);
    for (const Json& p : result["projections"]) {
      EXPECT_EQ(p["origin"], "heuristic");
      EXPECT_GT(p["floor_us"], 0);
      EXPECT_GT(p["us_range"][0], 0);
      EXPECT_LE(p["us_range"][0], p["us"]);
      EXPECT_GE(p["us_range"][1], p["us"]);
    }
  }
}

TEST_F(Benchmarks, TheHeuristicIsTimedBesideAPinnedSchedule) {
  const Schedule pinned{common_math(), 8, 256, 2, 1, 1, 0, 0};
  const Json down = run(CHORD_LAYOUT_MASKED, {.schedule = pinned, .untuned = true})["projections"][1];
  EXPECT_EQ(down["schedule"], name_of(pinned));
  EXPECT_EQ(down["untuned"]["schedule"],
            name_of(heuristic_schedule({CHORD_LAYOUT_MASKED, 4, 512, 256, bare_under_test().format}, 64,
                                       arch(), current_card().sms)));
  EXPECT_GT(down["untuned"]["us"], 0);
}

TEST_F(Benchmarks, ALayerIsTimedFusedAndUnfused) {
  const Json result = run(CHORD_LAYOUT_LAYER, {});
  EXPECT_GT(result["us"], 0);
  EXPECT_GT(result["layer"]["unfused_us"], 0);
  EXPECT_EQ(result["layer"]["helpers"].size(), bare_under_test().has_fp8_rows() ? 5U : 3U);
}

}  // namespace
}  // namespace chord
