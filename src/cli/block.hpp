// What `--layout block` does in tune and in bench.
#pragma once

#include "profile/profile.hpp"
#include "tables/store.hpp"

namespace chord::cli {

/// Removes "block" from the names, and says whether it was there.
bool take_block(std::vector<std::string>& layouts);

/// Races each size on this GPU, and stores the result.
void tune_block(const Profile& profile, int device, const Store& store);

/// `sizes` may be empty, for all, and `json` for no file.
void bench_blocks(const std::vector<Profile>& profiles, std::vector<int> sizes, double seconds,
                  const std::string& json);

}  // namespace chord::cli
