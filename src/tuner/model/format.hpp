// The format of a checkpoint's experts, as its config describes it.
#pragma once

#include <string>
#include <vector>

#include "resolver/json_fields.hpp"

namespace chord {

/// A format that chord serves.
struct ExpertFormat {
  int number = 0;                    // its place in kFormats
  int group = 32;                    // weights that share a scale
  bool may_halve = false;            // vLLM halves the group until it divides a shard
  std::vector<std::string> notes{};  // what the config leaves unknown
};

/// Whether the object has the key, and its value is not null.
bool has(const Json& object, const char* key);
std::string text_or(const Json& object, const char* key, const std::string& otherwise);
int integer_or(const Json& object, const char* key, int low, int high, int otherwise);

/// `model` is the part of the config with the language model's keys. Any other format is refused by its name.
/// The activations are BF16 unless the quantisation says otherwise.
ExpertFormat expert_format(const Json& quantisation, const Json& model);

/// The same weights with other activations.
ExpertFormat with_activations(ExpertFormat format, const char* activations);

}  // namespace chord
