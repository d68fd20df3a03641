// Strict access to the fields of tables and measurements, with errors that name the field.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>

#include "resolver/entry.hpp"

namespace chord {

using Json = nlohmann::ordered_json;

constexpr size_t kMebibyte = size_t{1} << 20;

/// A file over `max_bytes` is refused.
std::string read_file(const std::filesystem::path& path, size_t max_bytes = 256 * kMebibyte);

/// Refuses nesting far deeper than any of chord's files, which could overflow the stack later.
Json parse_json(std::string_view text);

const Json& field(const Json& object, const char* key);
const Json& array_field(const Json& object, const char* key);
std::string text_field(const Json& object, const char* key);
int64_t integer_field(const Json& object, const char* key, int64_t low, int64_t high);

/// Refuses a "format" that this version does not know.
void check_format(const Json& object, int newest);

/// From "layout", "experts", "n" and "k".
Problem problem_fields(const Json& object);
void set_problem_fields(Json& object, const Problem& problem);

}  // namespace chord
