#include "resolver/json_fields.hpp"

#include <unordered_map>

#include "base/checks.hpp"

namespace chord {
namespace {

/// nlohmann's own builders take quadratic time: the ordered one over an object's keys, and the one with a
/// callback over a list's objects.
class Builder : public nlohmann::json_sax<Json> {
 public:
  explicit Builder(Json& root) : place_(&root) {}

  bool null() override { return put(nullptr); }
  bool boolean(bool value) override { return put(value); }
  bool number_integer(number_integer_t value) override { return put(value); }
  bool number_unsigned(number_unsigned_t value) override { return put(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return put(value); }
  bool string(string_t& value) override { return put(std::move(value)); }
  bool binary(binary_t& value) override { return put(std::move(value)); }
  bool start_object(size_t /*size*/) override { return open(Json::object()); }
  bool start_array(size_t /*size*/) override { return open(Json::array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& name) override {
    auto& fields = open_.back().value->get_ref<Json::object_t&>();
    const auto [position, is_new] = open_.back().positions.try_emplace(name, std::ssize(fields));
    if (is_new) fields.emplace_back(name, nullptr);
    place_ = &std::next(fields.begin(), position->second)->second;
    return true;
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& error) override {
    refuse("{}", error.what());
  }

 private:
  struct Open {
    Json* value;
    std::unordered_map<std::string, ptrdiff_t> positions;
  };

  bool put(Json value) {
    if (!open_.empty() && open_.back().value->is_array()) place_ = &open_.back().value->emplace_back();
    *place_ = std::move(value);
    return true;
  }

  bool open(Json empty) {
    constexpr size_t kMaxDepth = 32;
    if (open_.size() > kMaxDepth) refuse("the JSON is nested more than {} deep", kMaxDepth);
    put(std::move(empty));
    open_.push_back({place_, {}});
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  Json* place_;
  std::vector<Open> open_;
};

}  // namespace

Json parse_json(std::string_view text) {
  Json root;
  Builder builder(root);
  Json::sax_parse(text, &builder);
  return root;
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

int size_field(const Json& object, const char* key) {
  return static_cast<int>(integer_field(object, key, 1, INT32_MAX));
}

bool flag_field(const Json& object, const char* key) {
  const Json& value = field(object, key);
  if (!value.is_boolean()) refuse("\"{}\" is {}, but must be true or false", key, value.dump());
  return value;
}

void check_format(const Json& object, int newest) {
  if (const int64_t format = integer_field(object, "format", 1, INT32_MAX); format > newest) {
    refuse("it has format {}, but this chord reads up to format {}: upgrade chord", format, newest);
  }
}

int format_fields(const Json& object) {
  const auto name = [&](const char* key, const char* usual) {
    return object.contains(key) ? text_field(object, key) : usual;
  };
  const std::string weights = name("weights", kFormats[0].weights);
  const std::string activations = name("activations", kFormats[0].activations());
  const int group_size = object.contains("group_size") ? size_field(object, "group_size") : 0;
  const int format = find_format(weights, activations, group_size);
  if (format < 0)
    throw Unknown(fmt::format("this chord has no {} weights with {} activations", weights, activations));
  if (group_size != 0 && kFormats.at(format).group_sizes[0] != group_size)
    throw Unknown(fmt::format("this chord stores no {} weights in groups of {}", weights, group_size));
  return format;
}

void set_format_fields(Json& object, int number) {
  const FormatInfo& format = kFormats.at(number);
  object["weights"] = format.weights;
  if (!has_finest_groups(number)) object["group_size"] = format.group_sizes[0];
  object["activations"] = format.activations();
}

Problem problem_fields(const Json& object) {
  const int format = format_fields(object);
  const Problem problem{parse_layout(text_field(object, "layout")), size_field(object, "experts"),
                        size_field(object, "n"), size_field(object, "k"), format};
  check_shape(problem.experts, problem.n, problem.k);
  return problem;
}

void set_problem_fields(Json& object, const Problem& problem) {
  object["layout"] = name_of(problem.layout);
  object["experts"] = problem.experts;
  object["n"] = problem.n;
  object["k"] = problem.k;
  set_format_fields(object, problem.format);
}

}  // namespace chord
