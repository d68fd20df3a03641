#include "deployment.hpp"

#include <iostream>

#include "base/error.hpp"
#include "locations.hpp"

namespace chord::cli {
namespace {

/// Engines use the grouped layouts only under expert parallelism.
Profile profile_for_any_card(const Sharding& sharding) {
  Profile profile;
  profile.name = "model";
  profile.arch = 90;
  profile.layouts = {CHORD_LAYOUT_INDEXED, CHORD_LAYOUT_LAYER};
  if (sharding.ep > 1) profile.layouts.assign(kLayouts.begin(), kLayouts.end());
  profile.tokens = default_tokens();
  return profile;
}

chord_status served_with(int format, const chord_activation& activation) {
  chord_model model{};
  model.size = sizeof(model);
  model.weights = kFormats.at(format).weights;
  model.activations = kFormats.at(format).activations();
  model.group_size = kFormats.at(format).group_sizes[0];
  model.activation = &activation;
  return chord_check_model(&model, nullptr);
}

}  // namespace

void ModelOptions::add_to(CLI::App& command) {
  auto* model =
      command.add_option("--model", path, "Take the shapes from a checkpoint's config.json, or its folder");
  command.add_option("--ep", sharding.ep, "GPUs that share the model's experts")
      ->check(CLI::Range(1, 4096))
      ->needs(model);
  command.add_option("--tp", sharding.tp, "GPUs that share each expert's width")
      ->check(CLI::Range(1, 4096))
      ->needs(model);
  command.add_option("--redundant-experts", sharding.redundant_experts, "Spare experts over all GPUs")
      ->check(CLI::Range(0, 65536))
      ->needs(model);
  command.add_option("--weights", weights,
                     "This format in place of the model's: int4, int4-zeros, mxfp4 or nvfp4");
  command.add_option("--activations", activations, "Likewise for its activations: bf16, fp16 or fp8");
  command.add_option("--group-size", group_size, "Likewise for the weights that share a scale")
      ->check(CLI::PositiveNumber);
}

Profile ModelOptions::profile(const std::string& name) const {
  if (name.empty() && path.empty()) refuse("--profile or --model is required");
  Profile result = name.empty() ? profile_for_any_card(sharding) : find_profile(name);
  if (!path.empty()) {
    if (sharding.ep * sharding.tp == 1 && result.ep * result.tp > 1) {
      std::cerr << fmt::format(
          "notice: --model replaces the profile's sharding too: to keep it, add --ep {} --tp {}\n", result.ep,
          result.tp);
    }
    if (sharding.ep > 1 && sharding.tp > 1) {
      std::cerr << fmt::format(
          "notice: --ep {0} --tp {1} is {2} GPUs. With vLLM's --enable-expert-parallel, give its number of "
          "GPUs as --ep, and no --tp\n",
          sharding.ep, sharding.tp, sharding.ep * sharding.tp);
    }
    for (const std::string& note : read_model_config(path, sharding, result))
      std::cerr << fmt::format("notice: {}: {}\n", path, note);
  }
  return in_format(std::move(result));
}

Profile ModelOptions::in_format(Profile profile) const {
  set_format(profile, weights, activations, group_size);
  if (const auto fault = sharding_fault(profile, profile.group_size))
    refuse("{}: {}", fault->key, fault->reason);
  check(served_with(profile.format, {}));
  if (profile.why_no_layer.empty() && served_with(profile.format, profile.activation) != CHORD_OK)
    profile.why_no_layer = chord_last_error();
  if (!profile.why_no_layer.empty()) {
    std::cerr << fmt::format("notice: the layer layout is left out: {}\n", profile.why_no_layer);
    std::erase(profile.layouts, CHORD_LAYOUT_LAYER);
    std::erase_if(profile.bench, [](const BenchGroup& group) { return group.layout == CHORD_LAYOUT_LAYER; });
  }
  return profile;
}

CLI::Option* RoutingOptions::add_to(CLI::App& command) {
  auto* routing = command.add_option("--routing", path, "Recorded expert ids or counts, as .npy or JSON");
  command
      .add_option("--routing-axes", axes, "What its axes are, such as layers,experts or layers,tokens,top_k")
      ->delimiter(',')
      ->needs(routing);
  return routing;
}

std::optional<Trace> RoutingOptions::trace(const Profile& profile) const {
  if (path.empty()) return std::nullopt;
  Trace result = read_trace(path, profile, axes);
  std::cerr << result.describe();
  return result;
}

}  // namespace chord::cli
