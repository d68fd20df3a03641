#include "search/tune.hpp"

#include <deque>
#include <iostream>
#include <utility>

#include "base/error.hpp"
#include "block.hpp"
#include "budget.hpp"
#include "commands.hpp"
#include "deployment.hpp"
#include "locations.hpp"
#include "profile/activation_text.hpp"
#include "search/space.hpp"
#include "tables/replay.hpp"
#include "worker/worker.hpp"

namespace chord::cli {
namespace {

struct TuneFlags {
  std::string arch;
  std::string profile;
  ModelOptions model;
  std::string tables;
  std::vector<std::string> layouts;
  std::vector<int> tokens;
  RoutingOptions routing;
  std::vector<int> devices{0};
  int sms = 0;
  std::string shard;
  double budget_seconds = 0;
  bool exhaustive = false;
  bool replay = false;
  bool dry_run = false;
  bool estimate = false;
};

Profile profile_of(const TuneFlags& options) {
  Profile profile = options.model.profile(options.profile);
  if (!options.arch.empty()) profile.arch = parse_arch(options.arch);
  const bool may_race =
      !options.estimate && options.shard.empty() && options.sms == 0;  // a block needs a whole GPU
  std::vector<std::string> layouts = options.layouts;
  if (take_block(layouts)) {
    std::ignore = profile.required_block();
    if (!may_race) refuse("--layout block takes none of --estimate, --shard and --sms");
  } else if (!options.layouts.empty() || !may_race) {
    profile.block.reset();
  }
  if (!options.layouts.empty()) profile.layouts = parse_layouts(layouts);
  if (!options.tokens.empty()) {
    profile.tokens = options.tokens;
    profile.capture_sizes.clear();
  }
  std::ranges::sort(profile.tokens);
  return profile;
}

void print_plan(const Profile& profile, const std::optional<Shard>& shard, size_t devices) {
  double seconds = 0;
  size_t point = 0;
  Problem shown{};
  const FormatInfo& format = kFormats.at(profile.format);
  fmt::print("{}Weights: {} in groups of {}; activations: {}.\n", profile.describe_sharding(), format.weights,
             profile.group_size, format.activations());
  if (profile.why_no_layer.empty()) fmt::print("Activation: {}.\n", text_of(profile.activation));
  for (const Task& task : tuning_tasks(profile)) {
    if (shard && !shard->holds(point++)) continue;
    const Scenario& scenario = task.search;
    const Problem& p = scenario.problem;
    if (std::exchange(shown, p) != p)
      fmt::print("{} {}: {} experts of {} x {}\n", name_of(p.layout), scenario.projection(), p.experts, p.n,
                 p.k);
    fmt::print("  {:>7} tokens {:>7} rows {:>3} candidates\n", scenario.draws.front().tokens, scenario.rows(),
               first_candidates(p, scenario.rows(), profile.arch).size());
    seconds += expected_seconds(task, profile.arch);
  }
  if (const std::optional<BlockShape> shape = profile.block_shape()) {
    constexpr double kBlockSeconds = 5;
    fmt::print("{}: one launch against several, for 1 to {} tokens\n", name_of(*shape),
               CHORD_MAX_BLOCK_TOKENS);
    seconds += kBlockSeconds * static_cast<double>(devices);
  }
  fmt::print("Expected duration: about {:.0f} s (an estimate).\n", seconds / static_cast<double>(devices));
}

TuneResult measure(const TuneFlags& options, const Profile& profile, const Store& store,
                   TuneOptions settings) {
  std::deque<WorkerBackend> workers;
  std::vector<Backend*> backends;
  for (const int device : options.devices) {
    if (std::ranges::count(options.devices, device) > 1) refuse("--devices names GPU {} twice", device);
    backends.push_back(&workers.emplace_back(std::vector<std::string>{
        program_path(), "worker", std::to_string(device), std::to_string(options.sms)}));
  }
  if (options.budget_seconds > 0) settings.out_of_time = deadline_after(options.budget_seconds);
  return tune(backends, profile, store.folder(), std::cerr, settings);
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

ExitCode run(const TuneFlags& options) {
  const Store store = tables_to_write(options.tables);
  if (options.profile.empty() && !options.model.path.empty() && (options.replay || options.estimate))
    refuse("with --replay or --estimate, --model needs a --profile that names the card");
  if (options.replay && options.profile.empty() && !options.model.names_format()) {
    const std::optional<int> arch =
        options.arch.empty() ? std::nullopt : std::optional(parse_arch(options.arch));
    fmt::print("Selected {} entries into {}.\n",
               replay_all(measurements_to_read(options.tables), store, arch), store.folder().string());
    return kSuccess;
  }
  const Profile profile = profile_of(options);
  TuneOptions settings;
  settings.exhaustive = options.exhaustive;
  if (!options.shard.empty()) settings.shard = parse_shard(options.shard);
  std::ignore = tuning_tasks(profile);  // refuses a size that is too large
  const std::optional<Trace> trace = options.routing.trace(profile);
  if (trace) settings.trace = &*trace;
  if (options.dry_run) {
    print_plan(profile, settings.shard, options.devices.size());
    return kSuccess;
  }
  std::cerr << profile.describe_sharding();
  std::string card = profile.card;
  if (options.replay) {
    replay(measurements_to_read(options.tables), store, profile);
  } else if (options.estimate) {
    estimate(measurements_to_read(options.tables), store, profile);
  } else if (!profile.layouts.empty() || !profile.block_shape()) {
    const TuneResult result = measure(options, profile, store, settings);
    card = result.card;
    if (result.missing > 0) {
      fmt::print(
          "The budget ran out with {} of {} points to go. The table is unchanged; the same command "
          "resumes.\n",
          result.missing, result.points);
      return kSuccess;
    }
    if (settings.shard) {
      std::cerr << "Wrote this shard. Give all of them to chord merge.\n";
      fmt::print("{}\n", result.shard_file.string());
      return kSuccess;
    }
  }
  print_entries(store, profile.arch, card, profile.problems());
  if (profile.block_shape() && !options.replay) tune_block(profile, options.devices.front(), store);
  std::cerr << fmt::format("Wrote {} and its header. Rebuild, or set CHORD_TABLES, to use it.\n",
                           table_path(store.folder(), profile.arch).string());
  return kSuccess;
}

}  // namespace

Action tune_command(CLI::App& command) {
  const auto o = std::make_shared<TuneFlags>();
  command.add_option("--profile", o->profile, kProfileHelp);
  o->model.add_to(command);
  command.add_option("--arch", o->arch, "Such as sm120 (default: the profile's, or sm90)");
  command.add_option("--tables", o->tables, kTablesHelp);
  command.add_option("--layout", o->layouts, "Only these layouts")->delimiter(',');
  auto* tokens = command.add_option("--tokens", o->tokens, "These batch sizes in place of the profile's")
                     ->delimiter(',')
                     ->check(CLI::Range(1, kMaxTokens));
  auto* routing = o->routing.add_to(command);
  auto* devices =
      command.add_option("--devices", o->devices, "Run a worker on each of these GPUs (default: 0)")
          ->delimiter(',')
          ->check(CLI::NonNegativeNumber);
  auto* sms = command.add_option("--sms", o->sms, "Hold the GPU to this many SMs, as a card of its own")
                  ->check(CLI::PositiveNumber);
  auto* shard = command.add_option("--shard", o->shard, "Measure part i/n, such as 2/8, for chord merge");
  auto* budget =
      add_budget(command, o->budget_seconds, "Stop after this long, such as 90s, 5m or 2h; a rerun resumes");
  auto* exhaustive =
      command.add_flag("--exhaustive", o->exhaustive, "Leave no candidate out; about twice as slow");
  auto* dry_run =
      command.add_flag("--dry-run", o->dry_run, "Print the shapes, candidates and expected duration; no GPU")
          ->excludes(exhaustive);
  auto* replay = command.add_flag("--replay", o->replay, "Select from the recorded measurements; no GPU")
                     ->excludes(dry_run, tokens, routing, devices, sms, shard, budget, exhaustive);
  command
      .add_flag("--estimate", o->estimate,
                "Write estimated entries from Hopper's mma.sync measurements; no GPU")
      ->excludes(dry_run, tokens, routing, devices, sms, shard, budget, exhaustive, replay);
  return [o] { return run(*o); };
}

}  // namespace chord::cli
