#include "profile/activation_text.hpp"

#include <fmt/ranges.h>

#include <array>
#include <charconv>
#include <map>
#include <regex>
#include <sstream>

#include "base/error.hpp"
#include "served/activation.hpp"
#include "served/models.hpp"

namespace chord {
namespace {

struct Function {
  chord_activation usual;
  std::vector<std::pair<std::string, float chord_activation::*>> numbers;  // in Python's order
};

Function function_named(const std::string& name) {
  using A = chord_activation;
  if (name == "silu") return {{}, {{"limit", &A::limit}, {"alpha", &A::alpha}, {"offset", &A::offset}}};
  if (name == "situ") return {kUsualSitu, {{"gate_limit", &A::limit}, {"up_limit", &A::up_limit}}};
  if (name == "gelu") return {{CHORD_FUNCTION_GELU, 0, 0, 0, 0}, {}};
  if (name == "relu2") return {{CHORD_FUNCTION_RELU2, 0, 0, 0, 0}, {}};
  refuse("'{}' is not an activation: use silu, situ, gelu or relu2", name);
}

}  // namespace

chord_activation parse_activation(const std::string& text) {
  constexpr size_t kLongest = 200;  // std::regex takes stack for each character
  static const std::regex call(R"((\w+)\s*(?:\(\s*(.*)\))?)");
  static const std::regex argument(R"(\s*(\w+)\s*=\s*(\S+)\s*)");
  const std::string lower = in_lower_case(text);
  std::smatch whole;
  if (lower.size() > kLongest || !std::regex_match(lower, whole, call))
    refuse("'{}' is not an activation such as gelu or silu(limit=7, offset=1)", text);

  auto [activation, in_order] = function_named(whole[1]);
  std::map numbers(in_order.begin(), in_order.end());
  std::istringstream arguments(whole[2]);
  for (std::string item; std::getline(arguments, item, ',');) {
    std::smatch parts;
    if (!std::regex_match(item, parts, argument)) refuse("'{}' is not of the form name=number", item);
    const auto number = numbers.extract(parts[1]);
    if (number.empty()) refuse("{} takes no {}, or has it twice", whole.str(1), parts.str(1));
    const std::string digits = parts[2];
    float& value = activation.*number.mapped();
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    if (error != std::errc() || end != digits.data() + digits.size()) refuse("'{}' is not a number", digits);
    if (value == 0 && number.key() != "offset") refuse("{} is 0, but must be positive", number.key());
  }
  check_activation(activation, has_gate(activation));
  return activation;
}

std::string text_of(const chord_activation& a) {
  constexpr std::array kNames{"silu", "situ", "gelu", "relu2"};
  const char* name = kNames.at(a.function);
  std::vector<std::string> arguments;
  for (const auto& [key, member] : function_named(name).numbers) {
    if (a.*member != 0 && (key != "alpha" || a.alpha != 1))
      arguments.push_back(fmt::format("{}={}", key, a.*member));
  }
  return arguments.empty() ? name : fmt::format("{}({})", name, fmt::join(arguments, ", "));
}

}  // namespace chord
