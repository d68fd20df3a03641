// Comparing with whichever peers are installed.
#pragma once

#include <CLI/CLI.hpp>

#include "profile/profile.hpp"
#include "qualify/verdict.hpp"

namespace chord::cli {

void add_python_option(CLI::App& command, std::string& python);

/// Times the indexed GEMMs at these sizes. A peer that is missing or fails is left out, with a notice.
std::vector<Comparison> compare_with_peers(const Profile& profile, const std::vector<int>& sizes,
                                           const std::string& python);

}  // namespace chord::cli
