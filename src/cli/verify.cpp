#include "verify.hpp"

#include <iostream>

#include "base/error.hpp"
#include "block/race.hpp"
#include "commands.hpp"
#include "deployment.hpp"
#include "gpu/gpu_backend.hpp"
#include "locations.hpp"
#include "resolver/heuristic.hpp"
#include "served/kernel_sets.hpp"
#include "verify/kernel_checks.hpp"
#include "verify/table_checks.hpp"

namespace chord::cli {
namespace {

struct VerifyFlags {
  std::string profile;
  ModelOptions model;
  std::string tables;
  bool tables_only = false;
};

bool report(const Findings& findings, const char* what) {
  for (const std::string& warning : findings.warnings) fmt::print("warning: {}\n", warning);
  for (const std::string& failure : findings.failures) fmt::print("FAILED: {}\n", failure);
  fmt::print("{} {} checked, {} failures.\n", findings.checks, what, findings.failures.size());
  return findings.failures.empty();
}

/// The table's entries for these problems, and the heuristic's schedules, which serve every other size.
std::vector<Entry> entries_to_run(const Table& table, std::vector<Problem> problems, int sms) {
  std::vector<Entry> entries = table.plain_entries();
  if (problems.empty()) return entries;
  std::erase_if(entries, [&](const Entry& e) { return std::ranges::count(problems, e.problem) == 0; });
  for (const Problem& problem : problems) {
    for (int64_t rows = 1; rows <= CHORD_MAX_ROWS; rows *= 2) {
      entries.push_back({"", problem, rows, rows, heuristic_schedule(problem, rows, table.arch, sms), false});
    }
  }
  return entries;
}

/// An entry does not say which activation it was timed with.
void check_blocks(const Table& table, Findings& findings) {
  for (const auto& [entry, record] : table.blocks) {
    chord_activation activation{};
    if (!entry.shape.gated) activation.function = CHORD_FUNCTION_RELU2;
    if (guarded([&, format = entry.shape.format] { kernel_set_for(format, activation, false); }) ==
        CHORD_OK) {
      check_block(entry.shape, activation, findings);
    } else {
      findings.warnings.push_back(
          fmt::format("{} did not run: {}", name_of(entry.shape), chord_last_error()));
    }
  }
}

ExitCode run(const VerifyFlags& options) {
  Profile profile;
  if (!options.profile.empty() || !options.model.path.empty() || options.model.names_format())
    profile = options.model.profile(options.profile);
  const Store store = tables_to_read(options.tables);
  const bool tables_pass = report(check_tables(store), "table entries");
  if (options.tables_only) return tables_pass ? kSuccess : kCheckFailed;

  try {
    std::ignore = current_card();
  } catch (const Error& error) {
    if (error.status() != CHORD_UNSUPPORTED_DEVICE) throw;
    fmt::print("No kernel ran: {}.\n", error.what());
    return tables_pass ? kNoGpu : kCheckFailed;
  }
  return kernels_pass(store, profile) && tables_pass ? kSuccess : kCheckFailed;
}

}  // namespace

bool kernels_pass(const Store& store, const Profile& profile) {
  const Card card = current_card();
  const std::vector<Problem> problems = profile.problems();
  const Table table = store.table(card.arch);
  const std::vector<Entry> entries = entries_to_run(table, problems, card.sms);
  if (entries.empty() && table.blocks.empty())
    refuse("no table has entries for {}: give --profile to check the heuristic's schedules",
           arch_name(card.arch));
  Findings findings = check_kernels(entries, profile.activation, card.arch, std::cerr);
  if (const std::optional<BlockShape> shape = profile.block_shape())
    check_block(*shape, profile.activation, findings);
  if (problems.empty()) check_blocks(table, findings);
  return report(findings, "kernel runs");
}

Action verify_command(CLI::App& command) {
  const auto o = std::make_shared<VerifyFlags>();
  command.add_option("--profile", o->profile, "Run only this profile's shapes");
  o->model.add_to(command);
  command.add_option("--tables", o->tables, kTablesHelp);
  command.add_flag("--tables-only", o->tables_only, "Check the tables and headers alone; no GPU");
  return [o] { return run(*o); };
}

}  // namespace chord::cli
