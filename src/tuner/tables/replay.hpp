// Writing tables from recorded measurements, with no GPU.
#pragma once

#include <optional>

#include "profile/profile.hpp"
#include "tables/store.hpp"

namespace chord {

/// Selects from every measurement, or from those of one architecture. Returns the number of entries.
size_t replay_all(const Store& from, const Store& to, std::optional<int> only_arch);

/// Selects the profile's entries. Each of its problems must have been measured on its card.
void replay(const Store& from, const Store& to, const Profile& profile);

/// Writes estimated entries for the profile's card, from another card's measurements of the same problems.
void estimate(const Store& from, const Store& to, const Profile& profile);

}  // namespace chord
