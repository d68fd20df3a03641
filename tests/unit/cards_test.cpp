// Cards with other numbers of SMs, or less shared memory.
#include <random>

#include "launch/launch_policy.hpp"
#include "launch/workspace.hpp"
#include "resolver/builtin.hpp"
#include "resolver/environment.hpp"
#include "resolver/heuristic.hpp"
#include "search/space.hpp"
#include "support/files.hpp"

namespace chord {
namespace {

constexpr Problem kGateUp{CHORD_LAYOUT_INDEXED, 48, 4096, 7168};

/// The sizes are those of NVIDIA's programming guide, so that a wrong row of kArchitectures shows.
void expect_to_fit(const Schedule& s, const Problem& problem, int64_t rows, const Target& target) {
  SCOPED_TRACE(fmt::format("{} for {} rows of {}, on SM{} with {} SMs", name_of(s), rows, name_of(problem),
                           target.arch, target.sms));
  ASSERT_EQ(obstacle(s, problem, target.arch), std::nullopt);
  GemmParams p{};
  p.output_rows = static_cast<int>(rows);
  apply_schedule(p, s, problem, rows, target.arch, target.sms);
  EXPECT_LE(s.ctas_per_sm * (p.rings.shared_bytes + 1024), (target.arch >= 120 ? 100 : 228) * 1024);
  EXPECT_TRUE(target.arch == 90 || s.math == CHORD_MATH_MMA);
  EXPECT_EQ(p.work.ctas.value, target.sms * s.ctas_per_sm);
  const WorkspaceLayout workspace(target.sms, rows);
  EXPECT_LE(workspace.partials_offset + partials_bytes(p.work.ctas.value, s.block_m, s.block_n, rows),
            workspace.bytes);
}

TEST(Cards, EveryScheduleFitsAnyCard) {
  std::mt19937 random(38);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  const auto between = [&](int low, int high) { return std::uniform_int_distribution(low, high)(random); };
  const auto of_any_magnitude = [&](int high) { return between(1, std::max(1, high >> between(0, 16))); };
  for (int card = 0; card < 60; ++card) {
    const Target target{kArchs.at(card % kArchs.size()), "any",
                        card < 10 ? 8 + 248 * (card % 2) : between(8, 256)};
    // Another architecture's entries stand for a table that was copied.
    const std::vector<Entry> entries = builtin_entries(card % 3 == 0 ? 90 : target.arch);
    const Resolver resolver(target, entries);
    for (int call = 0; call < 300 && !HasFailure(); ++call) {
      Problem problem{
          kLayouts.at(between(0, 3)), between(0, 3) == 0 ? CHORD_MAX_EXPERTS : between(1, CHORD_MAX_EXPERTS),
          8 * of_any_magnitude(CHORD_MAX_DIMENSION / 8), 32 * of_any_magnitude(CHORD_MAX_DIMENSION / 32)};
      if (call % 3 == 0) problem = entries.at(between(0, static_cast<int>(entries.size()) - 1)).problem;
      problem.format = between(0, kFormatCount - 1);
      if (!format_runs_on(problem.format, target.arch)) continue;
      const int64_t rows = of_any_magnitude(CHORD_MAX_ROWS);
      const Options options{nullptr, call % 4 == 0 ? between(1, target.sms) : 0, call % 5 == 0};
      expect_to_fit(resolver.resolve(problem, rows, options).schedule, problem, rows, target);
      if (call % 10 != 0) continue;
      const std::vector<Schedule> candidates = first_candidates(problem, rows, target.arch);
      ASSERT_FALSE(candidates.empty());
      for (const Schedule& s : candidates) expect_to_fit(s, problem, rows, target);
    }
  }
}

TEST(Cards, ATileShrinksToFitAndThenTakesAWholeSm) {
  const Schedule wide = parse_schedule("mma-m32-n256-s4-c2-p1-k1-e0");
  EXPECT_EQ(name_of(nearest_runnable(wide, kGateUp, 120)), "mma-m16-n256-s2-c2-p1-k1-e0");
  EXPECT_EQ(name_of(nearest_runnable(wide, {CHORD_LAYOUT_INDEXED, 1024, 4096, 7168}, 120)),
            "mma-m32-n256-s3-c1-p1-k1-e0");
}

TEST(Cards, TheHeuristicGoesByTheCardsSms) {
  const Problem few{CHORD_LAYOUT_INDEXED, 24, 1536, 7168};
  const auto block_n = [&](int sms) {
    return heuristic_schedule(few, int64_t{32} * few.experts, 90, sms).block_n;
  };
  EXPECT_EQ(block_n(132), 256);
  EXPECT_EQ(block_n(48), 512);
}

TEST(Cards, WithNoBuiltInMeasurementOnlyATunedShapeIsProven) {
  const auto is_proven = [](int arch, const Entry& entry, const Problem& problem) {
    std::vector<Entry> entries = builtin_entries(arch);
    entries.push_back(entry);
    return Resolver({arch, "b200", 148}, entries).is_proven(problem);
  };
  const Entry tuned{"b200", kGateUp, 5, 9, parse_schedule("mma-m32-n128-s2-c2-p1-k1-e0"), true, true};
  EXPECT_TRUE(is_proven(100, tuned, kGateUp));
  EXPECT_TRUE(is_proven(100, tuned, kGateUp.in(CHORD_LAYOUT_LAYER)));
  EXPECT_FALSE(is_proven(100, tuned, kGateUp.in(CHORD_LAYOUT_MASKED)));
  EXPECT_FALSE(is_proven(100, tuned, kGateUp.as(format_named("mxfp4"))));
  EXPECT_FALSE(is_proven(100, tuned, {CHORD_LAYOUT_INDEXED, 48, 7168, 2048}));
  EXPECT_TRUE(is_proven(90, tuned, {CHORD_LAYOUT_INDEXED, 5, 64, 64}));
  Entry other = tuned;
  other.card = "gb200";
  EXPECT_FALSE(is_proven(100, other, kGateUp));
  Entry estimated = tuned;
  estimated.measured = false;
  EXPECT_FALSE(is_proven(100, estimated, kGateUp));
}

TEST(Cards, ASimulationHasItsOwnNameAndTakesNoMoreThanTheGpuHas) {
  const auto simulated = [](const char* value, Target target) {
    std::string name = "NVIDIA H100 80GB HBM3";
    const auto lookup = [&](std::string_view variable) {
      return variable == "CHORD_SIMULATE" ? value : nullptr;
    };
    read_environment(lookup).simulation.value().apply(name, target);
    return std::tuple(target.arch, target.card, target.sms, target.code_arch);
  };
  const Target h100{90, "h100", 132};
  EXPECT_EQ(simulated("sm120:48", h100), std::tuple(120, std::string("h100-as-sm120-48sm"), 48, 90));
  EXPECT_THAT([&] { simulated("sm120:188", h100); }, fails_with("asks for more"));
  EXPECT_THAT([&] { simulated("sm100:48", {120, "", 188}); }, fails_with("asks for more"));
  EXPECT_THAT([&] { simulated("sm90:48", {100, "", 148}); }, fails_with("asks for more"));
  EXPECT_THAT([&] { simulated("sm120", h100); }, fails_with("such as sm120:48"));
  EXPECT_THAT([&] { simulated("sm80:48", h100); }, fails_with("not an architecture"));
}

}  // namespace
}  // namespace chord
