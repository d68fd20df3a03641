#include "resolver/json_fields.hpp"

#include <fstream>
#include <sstream>

#include "api/arguments.hpp"

namespace chord {

std::string read_file(const std::filesystem::path& path, size_t max_bytes) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) refuse("cannot read {}: {}", path.string(), std::generic_category().message(errno));
  if (std::filesystem::is_directory(path)) refuse("cannot read {}: it is a folder", path.string());
  if (std::filesystem::is_regular_file(path) && std::filesystem::file_size(path) > max_bytes) {
    refuse("{} has {} bytes, but the limit for such a file is {} MiB", path.string(),
           std::filesystem::file_size(path), max_bytes / kMebibyte);
  }
  std::ostringstream text;
  text << file.rdbuf();
  return std::move(text).str();
}

Json parse_json(std::string_view text) {
  static constexpr int kMaxDepth = 32;
  return Json::parse(text, [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > kMaxDepth) refuse("the JSON is nested more than {} deep", kMaxDepth);
    return true;
  });
}

const Json& field(const Json& object, const char* key) {
  if (!object.is_object() || !object.contains(key)) refuse("\"{}\" is missing", key);
  return object[key];
}

const Json& array_field(const Json& object, const char* key) {
  const Json& value = field(object, key);
  if (!value.is_array()) refuse("\"{}\" must be a list", key);
  return value;
}

std::string text_field(const Json& object, const char* key) {
  const Json& value = field(object, key);
  if (!value.is_string()) refuse("\"{}\" is {}, but must be text", key, value.dump());
  return value;
}

int64_t integer_field(const Json& object, const char* key, int64_t low, int64_t high) {
  const Json& value = field(object, key);
  if (!value.is_number() || value < low || value > high || value != value.get<int64_t>()) {
    refuse("\"{}\" is {}, but must be a whole number from {} to {}", key, value.dump(), low, high);
  }
  return value;
}

void check_format(const Json& object, int newest) {
  if (const int64_t format = integer_field(object, "format", 1, INT32_MAX); format > newest) {
    refuse("it has format {}, but this chord reads up to format {}: upgrade chord", format, newest);
  }
}

Problem problem_fields(const Json& object) {
  const auto size = [&](const char* key) {
    return static_cast<int>(integer_field(object, key, 1, INT32_MAX));
  };
  const Problem problem{parse_layout(text_field(object, "layout")), size("experts"), size("n"), size("k")};
  check_shape(problem.experts, problem.n, problem.k);
  return problem;
}

void set_problem_fields(Json& object, const Problem& problem) {
  object["layout"] = name_of(problem.layout);
  object["experts"] = problem.experts;
  object["n"] = problem.n;
  object["k"] = problem.k;
}

}  // namespace chord
