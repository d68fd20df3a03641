// The names of formats, and the scale groups that each takes.
#pragma once

#include <string>

namespace chord {

/// As the keys of formats are.
std::string in_lower_case(std::string name);

bool takes_group(int format, int group_size);

/// As in "32, 64, 128".
std::string groups_of(int format);

}  // namespace chord
