// Seeded draws of which experts each token goes to.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace chord {

enum class Traffic {
  kUniform,
  kSkewed,    // Zipf with s = 0.7: of 384 experts, the four busiest take about 13% of the routes
  kBalanced,  // round robin
  kHot,       // every token goes to the first expert, and to others uniformly
  kRecorded,  // as in a trace
};

const char* name_of(Traffic traffic);

/// Uniform, skewed or hot.
Traffic parse_traffic(std::string_view name);

/// Tokens choose among `total_experts`, of which the first `local_experts` are on this GPU.
struct Draw {
  Traffic traffic = Traffic::kUniform;
  int tokens = 0;
  int top_k = 1;
  int total_experts = 1;
  int local_experts = 1;
  uint64_t seed = 0;
  std::vector<int> counts{};  // kRecorded: each expert's routes, tokens * top_k in all

  /// The table key: what a serving engine estimates on the host, rounded up as vLLM does.
  [[nodiscard]] int64_t expected_rows() const;
};

struct Routing {
  int experts = 0;
  int top_k = 1;
  std::vector<int> expert_of_route;  // [tokens * top_k]; -1 is remote
  int64_t expected_rows = 0;

  [[nodiscard]] std::vector<int> counts() const;
};

/// At least one route is local, and a token's experts are distinct unless recorded counts rule that out. The
/// same on every platform.
Routing draw_routing(const Draw& draw);

/// top_k 1, with each expert's routes spread over the batch.
Routing routing_of_counts(const std::vector<int>& counts);

}  // namespace chord
