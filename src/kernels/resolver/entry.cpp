#include "resolver/entry.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <regex>

#include "base/error.hpp"

namespace chord {
namespace {

void check_length(std::string_view card) {
  constexpr size_t kMostBytes = 255;  // of a file's name, and of the driver's name for a GPU
  if (card.size() > kMostBytes)
    refuse("a card's name has {} characters, but the limit is {}", card.size(), kMostBytes);
}

}  // namespace

std::string arch_name(int arch) { return fmt::format("sm{}", arch); }

int parse_arch(std::string_view name) {
  for (const int arch : kArchs) {
    if (name == arch_name(arch)) return arch;
  }
  refuse("'{}' is not an architecture: use one of sm{}", name, fmt::join(kArchs, ", sm"));
}

std::string name_of(const Entry& e) {
  return fmt::format("{} {}, rows {} to {}", e.card, name_of(e.problem), e.rows_min, e.rows_max);
}

// The memory's size and kind do not make another card: the SXM H100 calls itself "H100 80GB HBM3".
std::string card_of(std::string_view device_name) {
  check_length(device_name);
  std::string lower(device_name);
  std::ranges::transform(lower, lower.begin(), [](unsigned char c) { return std::tolower(c); });
  const std::regex word("[a-z0-9]+");
  const std::regex ignored(R"(nvidia|\d+gb?|hbm\w*|sxm\d*|ac)");
  std::string card;
  for (std::sregex_iterator at(lower.begin(), lower.end(), word), end; at != end; ++at) {
    if (!std::regex_match(at->str(), ignored)) card.append(card.empty() ? 0 : 1, '-').append(at->str());
  }
  return card.empty() ? "unknown" : card;
}

void check_card(std::string_view card) {
  check_length(card);
  if (card.empty() ||
      card.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string_view::npos) {
    refuse("'{}' is not a card name such as h200 or h100-pcie", card);
  }
}

}  // namespace chord
