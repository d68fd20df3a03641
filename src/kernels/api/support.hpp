// The scale groups that a format takes.
#pragma once

#include <string>

namespace chord {

bool takes_group(int format, int group_size);

/// As in "32, 64, 128".
std::string groups_of(int format);

}  // namespace chord
