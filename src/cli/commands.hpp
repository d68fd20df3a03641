// The subcommands. Each registers its options and returns what to run once they are parsed.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>

namespace chord::cli {

enum ExitCode { kSuccess = 0, kCheckFailed = 1, kBadInput = 2, kNoGpu = 3 };

using Action = std::function<ExitCode()>;

Action tune_command(CLI::App& command);
Action qualify_command(CLI::App& command);
Action generate_command(CLI::App& command);
Action verify_command(CLI::App& command);
Action bench_command(CLI::App& command);
Action explain_command(CLI::App& command);
Action merge_command(CLI::App& command);
Action diff_command(CLI::App& command);

}  // namespace chord::cli
