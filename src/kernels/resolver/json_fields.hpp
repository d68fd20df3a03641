// Strict access to the fields of tables and measurements, with errors that name the field.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "base/read_file.hpp"
#include "resolver/entry.hpp"

namespace chord {

using Json = nlohmann::ordered_json;

/// Refuses nesting far deeper than any of chord's files, which could overflow the stack later.
Json parse_json(std::string_view text);

const Json& field(const Json& object, const char* key);
const Json& array_field(const Json& object, const char* key);
std::string text_field(const Json& object, const char* key);
int64_t integer_field(const Json& object, const char* key, int64_t low, int64_t high);
int size_field(const Json& object, const char* key);
bool flag_field(const Json& object, const char* key);

/// Refuses a "format" that this version does not know.
void check_format(const Json& object, int newest);

/// From "weights", "group_size" and "activations". Format 1 lacks them, and means INT4 and BF16. Throws
/// Unknown for a format that this build lacks.
int format_fields(const Json& object);
void set_format_fields(Json& object, int number);

/// From those, "layout", "experts", "n" and "k".
Problem problem_fields(const Json& object);
void set_problem_fields(Json& object, const Problem& problem);

}  // namespace chord
