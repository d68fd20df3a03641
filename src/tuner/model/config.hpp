// A model's shapes, from the config.json of its checkpoint.
#pragma once

#include "profile/profile.hpp"

namespace chord {

struct Sharding {
  int ep = 1;
  int tp = 1;
  int redundant_experts = 0;  // spare copies over all GPUs, for load balancing
};

/// Sets the profile's model and sharding. `path` is the file or its folder. A model that chord cannot serve,
/// or whose shapes are in doubt, is refused. Returns notes on what the config leaves unknown.
std::vector<std::string> read_model_config(const std::filesystem::path& path, const Sharding& sharding,
                                           Profile& profile);

}  // namespace chord
