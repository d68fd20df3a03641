// --budget, of the commands that tune.
#pragma once

#include <CLI/CLI.hpp>
#include <chrono>
#include <functional>

namespace chord::cli {

inline CLI::Option* add_budget(CLI::App& command, double& seconds, const std::string& help) {
  return command.add_option("--budget", seconds, help)
      ->transform(CLI::AsNumberWithUnit(std::map<std::string, double>{{"s", 1}, {"m", 60}, {"h", 3600}})
                      .description(""))
      ->check(CLI::Range(0.001, 1e7));
}

/// Tells whether so long has passed since this call.
inline std::function<bool()> deadline_after(double seconds) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  return [end] { return std::chrono::steady_clock::now() >= end; };
}

}  // namespace chord::cli
