// The names of formats, and the scale groups that each takes.
#pragma once

#include <string>

#include "chord/chord.h"

namespace chord {

/// As the keys of formats are.
std::string in_lower_case(std::string name);

/// The format for these weights, activations and groups. Where this build has kernels only for finer groups,
/// it is that one. -1 if chord knows no such weights with such activations.
int format_for(std::string_view weights, std::string_view activations, int group_size);

/// The model's format, whether or not this build has its kernels. Refuses a quantisation that chord does not
/// know.
int known_format(const chord_model& model);

/// Its format. Refuses a layer that this build cannot serve.
int check_model(const chord_model& model);

/// As in "symmetric INT4 in groups of 128 for FP16 activations".
std::string described(int format);

bool takes_group(int format, int group_size);

/// As in "32, 64, 128".
std::string groups_of(int format);

}  // namespace chord
