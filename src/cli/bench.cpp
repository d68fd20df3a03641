#include <future>
#include <iostream>

#include "base/error.hpp"
#include "bench/plot.hpp"
#include "bench/printers.hpp"
#include "block.hpp"
#include "commands.hpp"
#include "deployment.hpp"
#include "gpu/nvml.hpp"
#include "locations.hpp"
#include "peers.hpp"
#include "tables/files.hpp"

namespace chord::cli {
namespace {

struct BenchFlags {
  std::vector<std::string> profiles;
  std::vector<std::string> layouts;
  std::vector<std::string> traffic{"uniform"};
  ModelOptions model;
  RoutingOptions routing;
  std::string schedule;
  std::string json;
  std::string plot;
  std::vector<std::string> peers;
  std::string python;
  CaseFilter filter;
  BenchOptions bench;
};

std::vector<Profile> profiles_of(const BenchFlags& options) {
  std::vector<Profile> profiles;
  for (const std::string& name : options.profiles) profiles.push_back(options.model.profile(name));
  if (profiles.empty() && !options.model.path.empty()) profiles.push_back(options.model.profile(""));
  if (!profiles.empty()) return profiles;
  const Card card = current_card();
  for (const Profile& profile : profiles_of_card(card_of(card.device))) {
    if (profile.format == kInt4) profiles.push_back(options.model.in_format(profile));
  }
  if (profiles.empty()) refuse("no profile is named after this {}: give --profile", card.device);
  return profiles;
}

struct Case {
  Profile profile;
  BenchCase bench_case;
  Draw draw;
};

std::vector<Case> cases_of(const BenchFlags& options) {
  if (!options.peers.empty() && std::ranges::count(options.filter.layouts, CHORD_LAYOUT_LAYER) != 0)
    refuse("--compare times the GEMMs alone: its drivers have no call for the whole layer");
  std::vector<Case> cases;
  for (const Profile& profile : profiles_of(options)) {
    const std::optional<Trace> trace = options.routing.trace(profile);
    for (const std::string& traffic : options.traffic) {
      for (const BenchCase& bench_case : select_cases(profile, options.filter)) {
        if (!options.peers.empty() && bench_case.layout == CHORD_LAYOUT_LAYER) continue;
        const Draw draw = draw_of(profile, bench_case, parse_traffic(traffic));
        for (const Scenario& scenario : profile.projections(bench_case.layout, draw)) scenario.check_size();
        cases.push_back({profile, bench_case, trace ? trace->sample(draw) : draw});
      }
    }
  }
  return cases;
}

void prepare_all(std::deque<Peer>& peers, const std::vector<Case>& cases) {
  std::vector<Scenario> scenarios;
  for (const auto& [profile, bench_case, draw] : cases)
    std::ranges::move(profile.projections(bench_case.layout, draw), std::back_inserter(scenarios));
  std::vector<std::future<void>> preparing;
  preparing.reserve(peers.size());
  for (Peer& peer : peers)
    preparing.push_back(std::async(std::launch::async, &Peer::prepare, &peer, scenarios));
  for (std::future<void>& one : preparing) one.get();
}

ExitCode run_blocks(const BenchFlags& options) {
  if (!options.layouts.empty() || !options.peers.empty() || !options.plot.empty() ||
      !options.schedule.empty() || !options.routing.path.empty() || !options.filter.phases.empty() ||
      options.traffic != BenchFlags{}.traffic || options.bench.sweep || options.bench.untuned)
    refuse("--layout block goes alone, with a profile and its format, --sizes, --seconds and --json");
  std::vector<Profile> profiles = profiles_of(options);
  const auto lacks_block = [](const Profile& profile) { return !profile.block_shape(); };
  if (options.profiles.empty() && !std::ranges::all_of(profiles, lacks_block))
    std::erase_if(profiles, lacks_block);
  bench_blocks(profiles, options.filter.sizes, options.bench.seconds, options.json);
  return kSuccess;
}

ExitCode run(BenchFlags options) {
  if (take_block(options.layouts)) return run_blocks(options);
  std::vector<PeerKind> kinds;
  for (const std::string& name : options.peers) {
    if (std::ranges::count(kinds, name, &PeerKind::name) == 0) kinds.push_back(peer_named(name));
  }
  options.filter.layouts = parse_layouts(options.layouts);
  if (!options.schedule.empty()) options.bench.schedule = parse_schedule(options.schedule);
  std::ranges::for_each(options.filter.phases, check_phase);
  const std::vector<Case> cases = cases_of(options);
  if (cases.empty()) refuse("no benchmark case has that layout and phase");

  std::deque<Peer> peers;
  for (const PeerKind& kind : kinds)
    peers.emplace_back(kind, std::vector{options.python, peer_driver(kind.name)});
  prepare_all(peers, cases);
  Bench bench(options.bench, peers);
  std::cout << format_heading(bench.report());
  for (const auto& [profile, bench_case, draw] : cases) {
    std::cout << format_case(bench.run(profile, bench_case, draw), bench.report().peers) << std::flush;
    const Clocks clocks = read_clocks();
    std::cerr << throttle_warning(clocks) << sharing_warning(clocks, 1 + peers.size());
    const std::string json = format_json(bench.report());
    if (!options.json.empty()) write_atomically(options.json, json);
    if (!options.plot.empty()) write_atomically(options.plot, plot_svg(parse_json(json)));
  }
  std::cout << format_summary(bench.report());
  return kSuccess;
}

}  // namespace

Action bench_command(CLI::App& command) {
  const auto o = std::make_shared<BenchFlags>();
  command.add_option("--profile", o->profiles,
                     std::string(kProfileHelp) + "; may be repeated (default: this card's for INT4)");
  command.add_option("--layout", o->layouts, "Only these layouts")->delimiter(',');
  command.add_option("--phase", o->filter.phases, "Only these phases: decode, prefill, mix, small, remote")
      ->delimiter(',');
  command.add_option("--sizes", o->filter.sizes, "These sizes in place of the profile's")
      ->delimiter(',')
      ->check(CLI::Range(1, kMaxTokens));
  auto* traffic = command
                      .add_option("--traffic", o->traffic,
                                  "Draw these kinds of routing: uniform (the default), skewed, hot")
                      ->delimiter(',');
  o->model.add_to(command);
  o->routing.add_to(command)->excludes(traffic);
  command.add_flag("--sweep", o->bench.sweep,
                   "Also try every candidate, and report how far the choice is from the best");
  command.add_flag("--untuned", o->bench.untuned, "Also time the schedule that would run with no table");
  command.add_option("--schedule", o->schedule, "Run this schedule in place of the resolver's");
  command.add_option("--seconds", o->bench.seconds, "Time each projection for this long (default: 1)")
      ->check(CLI::Range(0.001, 60.0));
  command.add_option("--json", o->json, "Also write the results to this file");
  command.add_option("--plot", o->plot, "Also draw the results in this SVG file");
  command
      .add_option("--compare", o->peers,
                  "Also time these installed libraries: cutlass, humming, humming_rows, marlin")
      ->delimiter(',');
  add_python_option(command, o->python);
  return [o] { return run(*o); };
}

}  // namespace chord::cli
