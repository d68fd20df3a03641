// The part of `chord verify` that runs kernels, which `chord qualify` starts with.
#pragma once

#include "profile/profile.hpp"
#include "tables/store.hpp"

namespace chord::cli {

/// Those of the profile, or all of the store's if it has no problems. Prints what it finds.
bool kernels_pass(const Store& store, const Profile& profile);

}  // namespace chord::cli
