#include "profile/profile.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "profile/activation_text.hpp"
#include "profile/bench_case.hpp"
#include "profile/yaml_map.hpp"
#include "resolver/json_fields.hpp"
#include "served/activation.hpp"
#include "served/models.hpp"
#include "served/shapes.hpp"

namespace chord {
namespace {

// Denser from 20 rows per expert on, where the best tile changes fastest.
constexpr std::array kDefaultTokens{1,    2,    4,    8,    16,   32,   64,   128,  256,   512,   768,  1024,
                                    1536, 2048, 2560, 3072, 4096, 5120, 6144, 8192, 12288, 16384, 32768};

void read_format(const YamlMap& model, Profile& p) {
  if (model.has("weights")) model.read("weights", [&](const std::string& text) { set_format(p, text, ""); });
  if (model.has("activations"))
    model.read("activations", [&](const std::string& text) { set_format(p, "", text); });
  if (model.has("group_size")) {
    const int group_size = model.integer("group_size", 1, CHORD_MAX_DIMENSION);
    model.read("group_size", [&](const std::string& /*text*/) { set_format(p, "", "", group_size); });
  }
  if (model.has("activation"))
    model.read("activation", [&](const std::string& text) { p.activation = parse_activation(text); });
  p.gated = has_gate(p.activation);
}

void read_model(const YamlMap& root, Profile& p) {
  const YamlMap model = root.map("model", {"experts", "top_k", "hidden_size", "expert_width", "weights",
                                           "group_size", "activations", "activation"});
  read_format(model, p);
  p.experts = model.integer("experts", 1, 64 * CHORD_MAX_EXPERTS);
  p.top_k = model.integer("top_k", 1, std::min(p.experts, CHORD_MAX_TOP_K));
  p.hidden_size = model.integer("hidden_size", packed::kGroupK, CHORD_MAX_DIMENSION);
  p.expert_width = model.integer("expert_width", packed::kGroupK, CHORD_MAX_DIMENSION / 2);
  if (root.has("ep")) p.ep = root.integer("ep", 1, p.experts);
  if (root.has("tp")) p.tp = root.integer("tp", 1, p.expert_width);

  if (const auto fault = sharding_fault(p, p.group_size))
    (fault->key == "ep" ? root : model).fail(fault->key.c_str(), fault->reason);
}

template <class T>
void sort_unique(std::vector<T>& values) {
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

BlockParts read_block(const YamlMap& block) {
  BlockParts parts;
  if (block.has("shared_width"))
    parts.shared_width = block.integer("shared_width", 0, CHORD_MAX_DIMENSION / 2);
  if (parts.shared_width % 8 != 0) block.fail("shared_width", "must be a multiple of 8");
  if (block.has("router")) {
    block.read("router", [&](const std::string& text) {
      if (!YAML::convert<bool>::decode(YAML::Node(text), parts.has_router))
        refuse("'{}' is not true or false", text);
    });
  }
  return parts;
}

void read_bench(const YamlMap& root, Profile& p) {
  for (const YamlMap& item : root.maps("bench", {"layout", "phase", "sizes"})) {
    BenchGroup group;
    item.read("layout", [&](const std::string& text) { group.layout = parse_layout(text); });
    item.read("phase", [&](const std::string& text) { check_phase(group.phase = text); });
    group.sizes = item.integers("sizes", 1, kMaxTokens);
    p.bench.push_back(std::move(group));
  }
}

}  // namespace

Problem Profile::problem(chord_layout layout, bool down) const {
  if (layout == CHORD_LAYOUT_LAYER && !why_no_layer.empty())
    refuse("the layer layout cannot run this model: {}", why_no_layer);
  const int width = expert_width / tp;
  return {layout, local_experts(), down ? hidden_size : (gated ? 2 : 1) * width, down ? width : hidden_size,
          format};
}

std::optional<BlockShape> Profile::block_shape() const {
  if (!block || !why_no_layer.empty() || kFormats.at(format).rows == RowType::kFp8 ||
      experts > CHORD_MAX_EXPERTS)
    return std::nullopt;
  return BlockShape{
      format, local_experts(),  experts, top_k, hidden_size, expert_width / tp, block->shared_width,
      gated,  block->has_router};
}

BlockShape Profile::required_block() const {
  if (const std::optional<BlockShape> shape = block_shape()) return *shape;
  if (!block) {
    refuse(
        "the block layout needs a profile with a `block`, which says how the engine runs the router and the "
        "shared "
        "expert. CHORD_WRITE_PROFILE writes one");
  }
  refuse("the block layout cannot run this model: {}",
         why_no_layer.empty() ? fmt::format("it takes 16-bit rows and up to {} experts", CHORD_MAX_EXPERTS)
                              : why_no_layer);
}

std::string Profile::describe_sharding() const {
  return fmt::format(
      "{} GPU{} (ep {} x tp {}). Each holds {} of the {} experts, and {} of their width of {}.\n", ep * tp,
      ep * tp == 1 ? "" : "s", ep, tp, local_experts(), experts, expert_width / tp, expert_width);
}

std::vector<int> Profile::sizes() const {
  std::vector<int> all = capture_sizes;
  std::ranges::copy_if(tokens, std::back_inserter(all),
                       [&](int size) { return capture_sizes.empty() || size > capture_sizes.back(); });
  return all;
}

std::vector<Problem> Profile::problems() const {
  std::vector<Problem> all;
  for (const chord_layout layout : layouts) {
    for (const bool down : {false, true}) all.push_back(problem(layout, down));
  }
  return all;
}

Draw Profile::draw(Traffic traffic, int token_count, uint64_t seed) const {
  return {traffic, token_count, top_k, experts, local_experts(), seed};
}

std::vector<int> default_tokens() { return {kDefaultTokens.begin(), kDefaultTokens.end()}; }

void set_format(Profile& p, const std::string& weights, const std::string& activations, int group_size) {
  const FormatInfo& old = kFormats.at(p.format);
  const std::string new_weights = weights.empty() ? old.weights : in_lower_case(weights);
  const std::string new_activations = activations.empty() ? old.activations() : in_lower_case(activations);
  const int format = find_format(new_weights, new_activations);
  if (format < 0) {
    std::vector<std::string> known;
    for (int other = 0; other < kFormatCount; ++other) {
      const FormatInfo& info = kFormats.at(other);
      if (has_finest_groups(other))
        known.push_back(fmt::format("{} with {}", info.weights, info.activations()));
    }
    refuse("chord has no format of {} weights with {} activations: use {}", new_weights, new_activations,
           fmt::join(known, ", "));
  }
  if (group_size == 0)
    group_size = takes_group(format, p.group_size) ? p.group_size : kFormats.at(format).group_sizes[0];
  if (!takes_group(format, group_size)) refuse("{} takes groups of {}", new_weights, groups_of(format));
  p.group_size = group_size;
  p.format = format_for(new_weights, new_activations, group_size);
}

std::optional<ShardingFault> sharding_fault(const Profile& p, int scale_group) {
  if (p.experts % p.ep != 0)
    return {{"ep", fmt::format("{} GPUs cannot share {} experts evenly", p.ep, p.experts)}};
  if (p.local_experts() > CHORD_MAX_EXPERTS)
    return {
        {"experts", fmt::format("{} on one GPU, but the limit is {}", p.local_experts(), CHORD_MAX_EXPERTS)}};
  const int unit = std::max(scale_group, packed::kGroupK);
  if (p.hidden_size % unit != 0) return {{"hidden_size", fmt::format("must be a multiple of {}", unit)}};
  if (p.expert_width % (p.tp * scale_group) != 0) {
    return {{"expert_width",
             fmt::format("{} over tp {} splits a scale group of {}", p.expert_width, p.tp, scale_group)}};
  }
  if (p.expert_width % (p.tp * unit) != 0)
    return {
        {"expert_width", fmt::format("{} over tp {} is not a multiple of {}", p.expert_width, p.tp, unit)}};
  return std::nullopt;
}

std::vector<chord_layout> parse_layouts(const std::vector<std::string>& names) {
  std::vector<chord_layout> layouts(names.size());
  std::ranges::transform(names, layouts.begin(), parse_layout);
  sort_unique(layouts);
  return layouts;
}

Profile read_profile(const std::filesystem::path& path) {
  const YamlMap root(
      path.string(), load_yaml(path),
      {"name", "card", "arch", "model", "ep", "tp", "layouts", "tokens", "capture_sizes", "bench", "block"});
  Profile p;
  p.name = path.stem().string();
  if (root.has("name")) root.read("name", [&](const std::string& text) { p.name = text; });
  try {
    std::ignore = Json(p.name).dump();  // as the results will hold it
  } catch (const Json::type_error&) {
    root.fail("name", "it is not UTF-8: save the file in that encoding, or rename it");
  }
  root.read("card", [&](const std::string& text) { p.card = card_of(text); });
  root.read("arch", [&](const std::string& text) { p.arch = parse_arch(text); });
  read_model(root, p);

  root.read_each("layouts", [&](const std::string& text) { p.layouts.push_back(parse_layout(text)); });
  sort_unique(p.layouts);
  p.tokens = default_tokens();
  if (root.has("tokens")) p.tokens = root.integers("tokens", 1, CHORD_MAX_ROWS / p.top_k);
  sort_unique(p.tokens);
  if (root.has("capture_sizes"))
    p.capture_sizes = root.integers("capture_sizes", 1, CHORD_MAX_ROWS / p.top_k);
  sort_unique(p.capture_sizes);
  if (root.has("block")) p.block = read_block(root.map("block", {"shared_width", "router"}));
  if (root.has("bench")) read_bench(root, p);
  return p;
}

}  // namespace chord
