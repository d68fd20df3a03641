// A deployment to tune for: the model, its sharding, and the sizes that matter. docs/usage.md lists the keys.
#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "resolver/block_shape.hpp"
#include "workload/scenario.hpp"

namespace chord {

/// The largest size that can be named. With a top_k over 16, the limit on rows comes first.
constexpr int kMaxTokens = CHORD_MAX_ROWS / 16;

/// Benchmark cases. The phase says what a size counts.
struct BenchGroup {
  chord_layout layout = CHORD_LAYOUT_INDEXED;
  std::string phase;
  std::vector<int> sizes;
};

/// What an engine runs around the layer, on each GPU.
struct BlockParts {
  int shared_width = 0;
  bool has_router = true;
};

struct Profile {
  std::string name;
  std::string card;
  int arch = 0;
  int experts = 0;
  int top_k = 0;
  int hidden_size = 0;
  int expert_width = 0;
  int ep = 1;
  int tp = 1;
  std::vector<chord_layout> layouts;
  std::vector<int> tokens;  // ascending
  std::vector<BenchGroup> bench;
  std::vector<int> capture_sizes{};  // ascending; the server pads every batch up to the last to one of these
  int format = 0;                    // its place in kFormats
  int group_size = 32;
  bool gated = true;  // the first projection is a gate and an up, not an up alone
  chord_activation activation{};
  std::string why_no_layer{};  // if chord cannot run the activation, and so the layer layout
  std::optional<BlockParts> block{};

  [[nodiscard]] int local_experts() const { return experts / ep; }
  [[nodiscard]] Problem problem(chord_layout layout, bool down) const;

  /// Nothing if the profile has no block, or if one launch cannot serve its format.
  [[nodiscard]] std::optional<BlockShape> block_shape() const;

  /// The same, but it refuses with the reason.
  [[nodiscard]] BlockShape required_block() const;

  /// A line on the GPUs, and the share of each.
  [[nodiscard]] std::string describe_sharding() const;

  /// The captured sizes, and those of `tokens` above them.
  [[nodiscard]] std::vector<int> sizes() const;

  /// Both projections of each layout.
  [[nodiscard]] std::vector<Problem> problems() const;

  /// A batch as this GPU meets it: it sees every token, and owns its share of the routes.
  [[nodiscard]] Draw draw(Traffic traffic, int token_count, uint64_t seed) const;

  /// gate_up and down, on one draw.
  [[nodiscard]] std::array<Scenario, 2> projections(chord_layout layout, const Draw& batch) const {
    return {{{problem(layout, false), false, {batch}}, {problem(layout, true), true, {batch}}}};
  }
};

std::vector<int> default_tokens();

/// Sets the format by its names and its group. An empty name or a group of 0 stays as it is, except that
/// weights which cannot keep their group get their usual one.
void set_format(Profile& profile, const std::string& weights, const std::string& activations,
                int group_size = 0);

struct ShardingFault {
  std::string key;  // of a profile
  std::string reason;
};

/// Why the model cannot be spread over its GPUs as the profile says.
std::optional<ShardingFault> sharding_fault(const Profile& profile, int scale_group);

/// Sorted, and each once.
std::vector<chord_layout> parse_layouts(const std::vector<std::string>& names);

/// Errors name the file, the line and the key.
Profile read_profile(const std::filesystem::path& path);

}  // namespace chord
