#include <iostream>

#include "base/error.hpp"
#include "commands.hpp"
#include "gpu/gpu_backend.hpp"
#include "gpu/sm_hold.hpp"
#include "worker/worker.hpp"

namespace chord::cli {
namespace {

Action worker_command(CLI::App& command) {
  command.group("");  // hidden: `chord tune` starts it
  const auto place = std::make_shared<std::pair<int, int>>();
  command.add_option("device", place->first);
  command.add_option("sms", place->second);
  return [place] {
    serve([&] {
      select_device(place->first);
      if (place->second > 0) hold_to_sms(place->second);
      return std::make_unique<GpuBackend>();
    });
    return kSuccess;
  };
}

/// CLI11 would read 0512 as octal, and take an empty value, as from an unset shell variable, for none.
void read_values_plainly(CLI::App& command) {
  for (CLI::Option* option : command.get_options()) {
    if (option->get_items_expected_max() == 0) continue;
    const bool is_integer = option->get_type_name().starts_with("INT");
    option->transform([is_integer](std::string text) {
      if (text.empty()) throw CLI::ValidationError("the value is empty");
      while (is_integer && text.size() > 1 && text[0] == '0' && std::isdigit(text[1]) != 0) text.erase(0, 1);
      return text;
    });
  }
}

ExitCode run(int argc, char** argv) {
  CLI::App app("Tunes, checks and times chord's W4A16 Mixture-of-Experts kernels.", "chord");
  app.set_version_flag("--version", chord_version());
  app.require_subcommand(1);
  std::map<std::string, Action> actions;
  const auto add = [&](const char* name, const char* help, Action (*command)(CLI::App&)) {
    CLI::App& subcommand = *app.add_subcommand(name, help);
    actions[name] = command(subcommand);
    read_values_plainly(subcommand);
  };
  add("qualify", "Check, tune and compare chord on this card, and say whether to use it", qualify_command);
  add("tune", "Measure schedules on the GPU, then write the table and its header", tune_command);
  add("generate", "Write the resolver headers from the tables", generate_command);
  add("verify", "Check the tables and headers, then the kernels against the reference", verify_command);
  add("bench", "Time the library beside the card's floor", bench_command);
  add("diff", "Show what changed between two tables", diff_command);
  add("explain", "Show the schedule of a call, and the evidence for it", explain_command);
  add("merge", "Put the shards of a run together, and write the table", merge_command);
  add("worker", "", worker_command);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kSuccess : kBadInput;
  }
  return actions.at(app.get_subcommands().front()->get_name())();
}

ExitCode exit_code_of(chord_status status) {
  if (status == CHORD_INVALID_ARGUMENT || status == CHORD_INVALID_SETTING) return kBadInput;
  return status == CHORD_UNSUPPORTED_DEVICE ? kNoGpu : kCheckFailed;
}

}  // namespace
}  // namespace chord::cli

int main(int argc, char** argv) {
  int code = 0;
  const chord_status status = chord::guarded([&] {
    code = chord::cli::run(argc, argv);
    if (!std::cout.flush() || std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
  });
  if (status == CHORD_OK) return code;
  std::cerr << "chord: " << chord_last_error() << '\n';
  return chord::cli::exit_code_of(status);
}
