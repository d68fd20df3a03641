// What the benchmark prints and draws, and how it fails without its peer.
#include "bench/plot.hpp"
#include "bench/printers.hpp"
#include "support/files.hpp"

namespace chord {
namespace {

using testing::HasSubstr;
using testing::Not;

CaseResult case_of(const std::string& profile, int size, double us, double humming_us) {
  ProjectionResult projection;
  projection.name = "down";
  projection.time = {us, us - 1, us + 2, 1755};
  projection.floor_us = us / 2;
  projection.peers = {{"wgmma block 8x256x64", size, 1, {humming_us}}};
  return {profile, {CHORD_LAYOUT_MASKED, "decode", size}, Traffic::kBalanced, size, {projection}};
}

BenchReport report_of(const std::string& profile) {
  return {{"NVIDIA H200", 90, 132, "580.1", "13.0"},
          660,
          1,
          {{peer_named("humming"), "0.1.21"}},
          {case_of(profile, 8, 100, 400), case_of(profile, 32, 200, 160)}};
}

TEST(Printers, ALossIsAsPlainAsAWin) {
  const BenchReport report = report_of("p");
  EXPECT_THAT(format_heading(report), HasSubstr("Humming 0.1.21"));
  EXPECT_THAT(format_case(report.cases[0], report.peers),
              HasSubstr("chord is 4.00x faster; wgmma block 8x256x64"));
  EXPECT_THAT(format_case(report.cases[1], report.peers), HasSubstr("chord is 1.25x SLOWER"));
  EXPECT_THAT(
      format_summary(report),
      HasSubstr("1.79x faster, and loses 1 of them. At worst, on p masked decode 32, chord is 1.25x SLOWER"));
  EXPECT_EQ(parse_json(format_json(report))["cases"][1]["peers"]["humming"],
            (Json{{"us", 160}, {"version", "0.1.21"}}));
}

TEST(Printers, EachPeerHasItsOwnTimesAndVerdict) {
  BenchReport report = report_of("p");
  report.peers.push_back({peer_named("marlin"), "0.35.0"});
  for (CaseResult& c : report.cases) c.projections[0].peers.push_back({"block 8", 8, 1, {3 * c.us()}});
  EXPECT_THAT(format_summary(report), testing::AllOf(HasSubstr("Against Humming: chord is 1.79x faster"),
                                                     HasSubstr("Against Marlin: chord is 3.00x faster")));
  const Json results = parse_json(format_json(report));
  EXPECT_EQ(results["cases"][0]["peers"]["marlin"]["us"], 300);
  EXPECT_EQ(results["cases"][0]["projections"][0]["us_range"], (Json{99, 102}));
  EXPECT_EQ(results["cases"][0]["projections"][0]["sm_mhz"], 1755);
  EXPECT_THAT(plot_svg(results), HasSubstr(">Marlin 0.35.0<"));
}

TEST(Printers, TheUntunedTimeStandsBesideTheTunedOne) {
  BenchReport report = report_of("p");
  EXPECT_THAT(format_summary(report), Not(HasSubstr("no table")));
  for (CaseResult& c : report.cases) c.projections[0].untuned = {{}, {1.5 * c.us()}};
  EXPECT_THAT(format_summary(report), HasSubstr("With no table, the GEMMs take 1.500x as long"));
  EXPECT_EQ(parse_json(format_json(report))["cases"][1]["untuned_us"], 300);
}

TEST(Rounds, ASteadyDriftFavoursNobody) {
  double now = 100;
  const Contender drifting = [&](double seconds) { return now += 8 * seconds; };
  for (const Timing& timing : time_in_rounds({drifting, drifting, drifting}, 1)) {
    EXPECT_EQ(timing.us, 113);
    EXPECT_LE(timing.least_us, 106);
    EXPECT_GE(timing.most_us, 120);
  }
}

TEST(Printers, TheWorstRegretIsPrintedWithItsTraffic) {
  BenchReport report = report_of("p");
  report.cases[0].projections[0].regret = Regret{{}, 1.02};
  report.cases[1].projections[0].regret = Regret{{}, 1.07};
  report.cases[1].traffic = Traffic::kHot;
  EXPECT_THAT(format_summary(report), HasSubstr("Worst regret: 7.0%, on p masked decode 32 hot down"));
}

TEST(Printers, ALayersTimeIsTheFusedOne) {
  BenchReport report = report_of("p");
  report.cases[0].layer = LayerResult{{}, {104}, {130}, {{"sum", 8e6, 4}}};
  EXPECT_THAT(format_case(report.cases[0], report.peers),
              testing::AllOf(HasSubstr("1.040x the two GEMMs"), HasSubstr("1.250x the fused layer")));
  const Json record = parse_json(format_json(report))["cases"][0];
  EXPECT_EQ(record["us"], 104);
  EXPECT_EQ(record["layer"]["helpers"]["sum"]["gb_per_s"], 2000);
}

TEST(Plot, PointsLieOnTheirAxes) {
  const std::string svg = plot_svg(parse_json(format_json(report_of("p"))));
  EXPECT_THAT(svg, HasSubstr("<polyline points='72.0,30.0 286.0,134.4 '/>"));  // Humming, from the top at 400
  EXPECT_THAT(svg, HasSubstr("<polyline points='72.0,160.5 286.0,117.0 '/>"));
  EXPECT_THAT(svg, HasSubstr(">rows per expert<"));
}

TEST(Plot, AProfilesNameStaysText) {
  EXPECT_THAT(plot_svg(parse_json(format_json(report_of("</text><a&\x01")))),
              HasSubstr(">&#60;/text&#62;&#60;a&#38;  masked decode<"));
}

TEST(Plot, OneSizeAndNoPeerStillDraw) {
  BenchReport report = report_of("p");
  report.peers.clear();
  report.cases.pop_back();
  const std::string svg = plot_svg(parse_json(format_json(report)));
  EXPECT_THAT(svg, HasSubstr("<circle cx='179.0' cy='30.0'"));
  EXPECT_THAT(svg, Not(HasSubstr("Humming")));
}

TEST(Plot, TheReadmesPictureFollowsFromItsResults) {
  const std::string results = CHORD_SOURCE_DIR "/docs/results/h200";
  EXPECT_EQ(plot_svg(parse_json(read_file(results + ".json"))), read_file(results + ".svg"));
}

TEST(Peers, EveryFailureSaysHowToInstallIt) {
  const auto start = [](const std::vector<std::string>& command) {
    return [command] { Peer(peer_named("humming"), command); };
  };
  EXPECT_THAT(start({"/nonexistent/python"}), fails_with("pip install"));
  EXPECT_THAT(start({"false"}), fails_with("pip install"));
  EXPECT_THAT(start({"sh", "-c", R"(read -r line <&3; echo '{"error": "no torch"}' >&3)"}),
              fails_with("no torch\nInstall it with"));
}

}  // namespace
}  // namespace chord
