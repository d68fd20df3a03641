// The options that several commands share: which model is meant, how it is sharded, and its traffic.
#pragma once

#include <CLI/CLI.hpp>
#include <optional>

#include "model/config.hpp"
#include "trace/trace.hpp"

namespace chord::cli {

/// --model and its sharding, and the format.
struct ModelOptions {
  std::string path;
  Sharding sharding;
  std::string weights;
  std::string activations;
  int group_size = 0;

  void add_to(CLI::App& command);

  /// The named profile, with the model in place of its own if one is given. Either may be missing.
  [[nodiscard]] Profile profile(const std::string& name) const;

  /// With the format that these options name, and only the layouts that this build can run in it.
  [[nodiscard]] Profile in_format(Profile profile) const;

  [[nodiscard]] bool names_format() const {
    return !weights.empty() || !activations.empty() || group_size != 0;
  }
};

/// --routing and --routing-axes.
struct RoutingOptions {
  std::string path;
  std::vector<std::string> axes;

  CLI::Option* add_to(CLI::App& command);

  /// Says what it has read.
  [[nodiscard]] std::optional<Trace> trace(const Profile& profile) const;
};

}  // namespace chord::cli
