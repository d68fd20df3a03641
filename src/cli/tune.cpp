#include "search/tune.hpp"

#include <iostream>

#include "api/error.hpp"
#include "commands.hpp"
#include "locations.hpp"
#include "search/space.hpp"
#include "tables/replay.hpp"
#include "worker/worker.hpp"
#include "workload/model_config.hpp"

namespace chord::cli {
namespace {

struct Options {
  std::string arch;
  std::string profile;
  std::string model;
  Sharding sharding;
  std::string tables;
  std::vector<std::string> layouts;
  std::vector<int> tokens;
  bool replay = false;
  bool dry_run = false;
  bool estimate = false;
};

/// Engines use the grouped layouts only under expert parallelism.
Profile profile_for_any_card(const Sharding& sharding) {
  Profile profile;
  profile.arch = 90;
  profile.layouts = {CHORD_LAYOUT_INDEXED};
  if (sharding.ep > 1) profile.layouts.assign(kLayouts.begin(), kLayouts.end());
  profile.tokens = default_tokens();
  return profile;
}

Profile profile_of(const Options& options) {
  if (options.profile.empty() && options.model.empty())
    refuse("--profile or --model is required, unless --replay is to replay them all");
  Profile profile =
      options.profile.empty() ? profile_for_any_card(options.sharding) : find_profile(options.profile);
  if (!options.model.empty()) read_model_config(options.model, options.sharding, profile);
  if (!options.arch.empty()) profile.arch = parse_arch(options.arch);
  if (!options.layouts.empty()) profile.layouts = parse_layouts(options.layouts);
  if (!options.tokens.empty()) profile.tokens = options.tokens;
  std::ranges::sort(profile.tokens);
  return profile;
}

void print_plan(const Profile& profile) {
  double seconds = 0;
  for (const std::vector<Scenario>& scenarios : tuning_scenarios(profile)) {
    const Problem& p = scenarios.front().problem;
    fmt::print("{} {}: {} experts of {} x {}\n", name_of(p.layout), scenarios.front().projection(), p.experts,
               p.n, p.k);
    for (const Scenario& scenario : scenarios) {
      fmt::print("  {:>7} tokens {:>7} rows {:>3} candidates\n", scenario.draws.front().tokens,
                 scenario.rows(), first_candidates(p, scenario.rows(), profile.arch).size());
      seconds += expected_seconds(scenario, profile.arch);
    }
  }
  fmt::print("Expected duration: about {:.0f} s (an estimate).\n", seconds);
}

void print_entries(const Store& store, int arch, const std::string& card,
                   const std::vector<Problem>& problems) {
  for (const auto& [e, record] : store.table(arch).entries) {
    if (e.card != card || std::ranges::count(problems, e.problem) == 0) continue;
    const std::string evidence =
        e.measured ? fmt::format("{} us at {} rows", field(record, "us").dump(), field(record, "rows").dump())
                   : "estimated";
    fmt::print("{:<62} {:<30} {}\n", name_of(e), name_of(e.schedule), evidence);
  }
}

ExitCode run(const Options& options) {
  const Store store = tables_to_write(options.tables);
  if (options.profile.empty() && !options.model.empty() && (options.replay || options.estimate))
    refuse("with --replay or --estimate, --model needs a --profile that names the card");
  if (options.replay && options.profile.empty()) {
    const std::optional<int> arch =
        options.arch.empty() ? std::nullopt : std::optional(parse_arch(options.arch));
    fmt::print("Selected {} entries into {}.\n",
               replay_all(measurements_to_read(options.tables), store, arch), store.folder().string());
    return kSuccess;
  }
  const Profile profile = profile_of(options);
  if (options.dry_run) {
    print_plan(profile);
    return kSuccess;
  }
  std::string card = profile.card;
  if (options.replay) {
    replay(measurements_to_read(options.tables), store, profile);
  } else if (options.estimate) {
    estimate(measurements_to_read(options.tables), store, profile);
  } else {
    WorkerBackend backend({program_path(), "worker"});
    card = tune(backend, profile, store.folder(), std::cerr);
  }
  print_entries(store, profile.arch, card, profile.problems());
  std::cerr << fmt::format("Wrote {} and its header. Rebuild, or set CHORD_TABLES, to use it.\n",
                           table_path(store.folder(), profile.arch).string());
  return kSuccess;
}

}  // namespace

Action tune_command(CLI::App& command) {
  const auto o = std::make_shared<Options>();
  command.add_option("--profile", o->profile, kProfileHelp);
  auto* model = command.add_option("--model", o->model,
                                   "Take the shapes from a checkpoint's config.json, or its folder");
  command.add_option("--ep", o->sharding.ep, "GPUs that share the model's experts")
      ->check(CLI::Range(1, 4096))
      ->needs(model);
  command.add_option("--tp", o->sharding.tp, "GPUs that share each expert's width")
      ->check(CLI::Range(1, 4096))
      ->needs(model);
  command.add_option("--redundant-experts", o->sharding.redundant_experts, "Spare experts over all GPUs")
      ->check(CLI::Range(0, 65536))
      ->needs(model);
  command.add_option("--arch", o->arch, "sm90, sm100 or sm103 (default: the profile's, or sm90)");
  command.add_option("--tables", o->tables, kTablesHelp);
  command.add_option("--layout", o->layouts, "Only these layouts")->delimiter(',');
  auto* tokens = command.add_option("--tokens", o->tokens, "These batch sizes in place of the profile's")
                     ->delimiter(',')
                     ->check(CLI::Range(1, CHORD_MAX_ROWS / CHORD_MAX_TOP_K));
  auto* dry_run =
      command.add_flag("--dry-run", o->dry_run, "Print the shapes, candidates and expected duration; no GPU");
  auto* replay = command.add_flag("--replay", o->replay, "Select from the recorded measurements; no GPU")
                     ->excludes(dry_run, tokens);
  command
      .add_flag("--estimate", o->estimate,
                "Write estimated entries from Hopper's mma.sync measurements; no GPU")
      ->excludes(dry_run, tokens, replay);
  return [o] { return run(*o); };
}

}  // namespace chord::cli
