// An engine warms up on many copies of one token, and a log of its routing holds them all.
#include <algorithm>
#include <cmath>
#include <map>
#include <span>

#include "trace/array.hpp"

namespace chord {
namespace {

constexpr size_t kShortestRun = 16;
constexpr double kChance = 1e-6;

using TokenIds = std::span<const int32_t>;

struct Repeat {
  TokenIds token;
  size_t length;
};

std::vector<Repeat> runs_of(const IntegerArray& ids) {
  const size_t width = ids.values.size() / ids.shape[0];
  std::vector<Repeat> runs;
  for (size_t first = 0; first < ids.values.size(); first += width) {
    const TokenIds token = std::span(ids.values).subspan(first, width);
    if (runs.empty() || !std::ranges::equal(runs.back().token, token)) runs.push_back({token, 0});
    ++runs.back().length;
  }
  return runs;
}

bool has_routes(TokenIds token) {
  return std::ranges::any_of(token, [](int32_t id) { return id > 0; });
}

}  // namespace

size_t drop_warm_up(IntegerArray& ids) {
  const std::vector<Repeat> runs = runs_of(ids);
  if (runs.size() == 1) return 0;

  // Hot experts make runs too, but then their token is as common among the short runs.
  const auto before = [](TokenIds a, TokenIds b) { return std::ranges::lexicographical_compare(a, b); };
  std::map<TokenIds, double, decltype(before)> in_short_runs;
  for (const auto& [token, length] : runs) {
    if (length >= kShortestRun && has_routes(token)) in_short_runs[token] = 0;
  }
  double others = 0;
  for (const auto& [token, length] : runs) {
    if (length >= kShortestRun) continue;
    others += static_cast<double>(length);
    if (in_short_runs.contains(token)) in_short_runs[token] += static_cast<double>(length);
  }

  const size_t tokens = ids.shape[0];
  std::vector<int32_t> kept;
  ids.shape[0] = 0;
  for (const auto& [token, length] : runs) {
    const bool is_warm_up =
        length >= kShortestRun && has_routes(token) &&
        std::pow((in_short_runs[token] + 1) / (others + 2), length) * static_cast<double>(tokens) < kChance;
    for (size_t i = 0; i < (is_warm_up ? 1 : length); ++i, ++ids.shape[0])
      kept.insert(kept.end(), token.begin(), token.end());
  }
  ids.values = std::move(kept);
  return tokens - ids.shape[0];
}

}  // namespace chord
