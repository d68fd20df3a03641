#include "workload/routing.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>
#include <span>

#include "base/error.hpp"

namespace chord {
namespace {

constexpr double kZipfExponent = 0.7;

/// The standard's distributions differ between libraries; its engines do not.
double unit_interval(std::mt19937_64& random) { return static_cast<double>(random() >> 11) * 0x1p-53; }

std::vector<double> cumulative_popularity(const Draw& draw, std::mt19937_64& random) {
  std::vector<double> weights(draw.total_experts, 1.0);
  if (draw.traffic == Traffic::kSkewed) {
    for (size_t rank = 0; rank < weights.size(); ++rank) {
      weights[rank] = std::pow(static_cast<double>(rank + 1), -kZipfExponent);
      std::swap(weights[rank], weights[random() % (rank + 1)]);
    }
  }
  std::partial_sum(weights.begin(), weights.end(), weights.begin());
  return weights;
}

void draw_experts(const Draw& draw, std::mt19937_64& random, std::span<int> routes) {
  const std::vector<double> popularity = cumulative_popularity(draw, random);
  for (size_t route = 0; route < routes.size(); ++route) {
    const auto earlier = routes.subspan(route - route % draw.top_k, route % draw.top_k);
    if (draw.traffic == Traffic::kHot && earlier.empty()) {
      routes[route] = 0;
      continue;
    }
    do {
      const auto found = std::ranges::lower_bound(popularity, unit_interval(random) * popularity.back());
      routes[route] = static_cast<int>(found - popularity.begin());
    } while (std::ranges::count(earlier, routes[route]) != 0);
  }
}

/// An expert's routes go to consecutive tokens, so it meets a token twice only with more routes than tokens.
void deal_counts(const Draw& draw, std::span<int> routes) {
  size_t dealt = 0;
  for (int expert = 0; expert < draw.total_experts; ++expert) {
    for (int i = 0; i < draw.counts.at(expert); ++i, ++dealt)
      routes[dealt % draw.tokens * draw.top_k + dealt / draw.tokens] = expert;
  }
}

}  // namespace

Traffic parse_traffic(std::string_view name) {
  for (const Traffic traffic : {Traffic::kUniform, Traffic::kSkewed, Traffic::kHot}) {
    if (name == name_of(traffic)) return traffic;
  }
  refuse("'{}' is not a kind of traffic: use uniform, skewed or hot", name);
}

const char* name_of(Traffic traffic) {
  constexpr std::array kNames{"uniform", "skewed", "balanced", "hot", "recorded"};
  return kNames.at(static_cast<size_t>(traffic));
}

int64_t Draw::expected_rows() const {
  return (int64_t{tokens} * top_k * local_experts + total_experts - 1) / total_experts;
}

std::vector<int> Routing::counts() const {
  std::vector<int> counts(experts);
  for (const int expert : expert_of_route) {
    if (expert >= 0) ++counts.at(expert);
  }
  return counts;
}

Routing draw_routing(const Draw& draw) {
  std::mt19937_64 random(draw.seed);
  std::vector<int> routes(static_cast<size_t>(draw.tokens) * draw.top_k);
  const auto is_remote = [&](int expert) { return expert >= draw.local_experts; };
  if (draw.traffic == Traffic::kBalanced) {
    for (size_t route = 0; route < routes.size(); ++route)
      routes[route] = static_cast<int>(route % draw.total_experts);
  } else if (draw.traffic == Traffic::kRecorded) {
    deal_counts(draw, routes);
  } else {
    do {
      draw_experts(draw, random, routes);
    } while (!routes.empty() && std::ranges::all_of(routes, is_remote));
  }
  std::ranges::replace_if(routes, is_remote, -1);
  return {draw.local_experts, draw.top_k, std::move(routes), draw.expected_rows()};
}

Routing routing_of_counts(const std::vector<int>& counts) {
  Routing routing{static_cast<int>(counts.size()), 1, {}, std::reduce(counts.begin(), counts.end())};
  for (int round = 0; std::ssize(routing.expert_of_route) < routing.expected_rows; ++round) {
    for (int expert = 0; expert < routing.experts; ++expert) {
      if (round < counts[expert]) routing.expert_of_route.push_back(expert);
    }
  }
  return routing;
}

}  // namespace chord
