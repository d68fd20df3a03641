#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <iostream>
#include <regex>

#include "base/error.hpp"
#include "block.hpp"
#include "budget.hpp"
#include "commands.hpp"
#include "deployment.hpp"
#include "locations.hpp"
#include "peers.hpp"
#include "qualify/passes.hpp"
#include "qualify/report.hpp"
#include "verify.hpp"
#include "worker/worker.hpp"

namespace chord::cli {
namespace {

struct QualifyFlags {
  std::string profile;
  ModelOptions model;
  std::string tables = "chord-tables";
  std::string python;
  double budget_seconds = 120;
};

std::string quoted_for_shell(const std::string& text) {
  return "'" + std::regex_replace(text, std::regex("'"), R"('\'')") + "'";
}

void conclude(const Card& card, const std::string& verdict, const std::string& setting) {
  fmt::print("Verdict for the {}: {}\nexport {}\n", card.device, verdict, setting);
}

/// On a card that nobody has tried, a kernel may crash or hang. So they run in a child process.
bool kernels_pass_apart(const Profile& profile) {
  constexpr unsigned kPatienceSeconds = 600;
  std::ignore = std::fflush(nullptr);
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(kPatienceSeconds);
    bool pass = false;
    if (guarded([&] { pass = kernels_pass(own_tables(), profile); }) != CHORD_OK)
      fmt::print("FAILED: {}\n", chord_last_error());
    std::ignore = std::fflush(nullptr);
    _exit(pass ? kSuccess : kCheckFailed);
  }
  int status = 0;
  waitpid(child, &status, 0);
  if (WIFSIGNALED(status))
    fmt::print("FAILED: the check ended with the signal: {}\n", strsignal(WTERMSIG(status)));
  return status == 0;
}

ExitCode run(const QualifyFlags& options) {
  // A process reads the tables when it first uses the GPU. So this one stays off it until they are written.
  unsetenv("CHORD_TABLES");
  const Store store(std::filesystem::absolute(options.tables).lexically_normal());
  Profile profile = options.model.profile(options.profile);
  if (std::ranges::count(profile.layouts, CHORD_LAYOUT_INDEXED) == 0)
    profile.layouts.insert(profile.layouts.begin(), CHORD_LAYOUT_INDEXED);  // in which the peers are compared
  std::ignore = tuning_tasks(profile);  // refuses a size that is too large
  const std::vector<std::string> worker{program_path(), "worker", "0", "0"};
  const Card card = WorkerBackend(worker).card();
  check_format_runs_on(profile.format, card.arch);
  profile.arch = card.arch;
  profile.card = card_of(card.device);
  store.check_writable(card.arch, profile.card, profile.problems());
  std::cerr << fmt::format("{}, {} with {} SMs. {}", card.device, arch_name(card.arch), card.sms,
                           profile.describe_sharding());

  if (!kernels_pass_apart(profile)) {
    conclude(card, "chord's kernels failed their check. Do not use chord on this card.", "CHORD_DISABLE=1");
    return kCheckFailed;
  }

  std::vector<int> sizes;
  {
    WorkerBackend backend(worker);
    sizes = tune_in_passes(backend, profile, store.folder(), std::cerr,
                           {.out_of_time = deadline_after(options.budget_seconds)});
  }
  if (sizes.empty()) {
    fmt::print(
        "The budget ran out before there was a table, so there is no verdict. The same command resumes.\n");
    return kSuccess;
  }
  if (sizes.size() < profile.sizes().size())
    fmt::print("Tuned {} of {} sizes. The same command tunes more.\n", sizes.size(), profile.sizes().size());
  setenv("CHORD_TABLES", store.folder().c_str(), 1);
  if (profile.block_shape()) tune_block(profile, 0, store);

  const std::vector<Comparison> comparisons = compare_with_peers(profile, sizes, options.python);
  fmt::print("{}To share these results, send {}\n", format_comparisons(comparisons),
             write_report(store, profile, card, comparisons).string());
  const Verdict verdict = verdict_of(comparisons);
  conclude(card, "chord's results are right. " + verdict.text,
           verdict.is_against() ? "CHORD_DISABLE=1" : "CHORD_TABLES=" + quoted_for_shell(store.folder()));
  return kSuccess;
}

}  // namespace

Action qualify_command(CLI::App& command) {
  const auto o = std::make_shared<QualifyFlags>();
  command.add_option("--profile", o->profile, kProfileHelp);
  o->model.add_to(command);
  command.add_option("--tables", o->tables, "The tables folder (default: ./chord-tables)");
  add_budget(command, o->budget_seconds,
             "Tune for this long, such as 90s or 10m (default: 2m); a rerun tunes more");
  add_python_option(command, o->python);
  return [o] { return run(*o); };
}

}  // namespace chord::cli
