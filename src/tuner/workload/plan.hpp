// A routing in the arrays that a serving engine would pass, with the answer to check them against.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "chord/chord.h"
#include "workload/routing.hpp"

namespace chord {

enum class Encoding { kSortedIds, kMIndices, kOffsets32, kOffsets64, kMaskedM };

inline constexpr std::array kEncodings{Encoding::kSortedIds, Encoding::kMIndices, Encoding::kOffsets32,
                                       Encoding::kOffsets64, Encoding::kMaskedM};

const char* name_of(Encoding encoding);

/// The one that vLLM uses for a layout. A layer's references take it as indexed.
Encoding usual_encoding(chord_layout layout);

struct PlanOptions {
  bool input_per_route = false;  // indexed: x has a row for each route, as in the down projection
  int block_size = 0;            // indexed; 0: the library's choice
  int max_m = 0;                 // masked; 0: the largest count, rounded up to 8
};

struct Plan {
  Encoding encoding = Encoding::kSortedIds;
  int experts = 0;
  int top_k = 1;                   // output row r reads input row r / top_k
  std::vector<int> expert_of_row;  // of the output; -1 must stay untouched
  int64_t expected_rows = 0;

  int block_size = 0;
  std::vector<int32_t> sorted_ids;
  int32_t num_tokens_padded = 0;
  std::vector<int32_t> labels;  // expert_ids or m_indices
  std::vector<int64_t> bounds;  // offsets or masked_m

  [[nodiscard]] int64_t output_rows() const { return std::ssize(expert_of_row); }
  [[nodiscard]] int64_t input_rows() const { return output_rows() / top_k; }
  [[nodiscard]] std::vector<std::vector<int>> rows_of_experts() const;
};

Plan make_plan(const Routing& routing, Encoding encoding, const PlanOptions& options = {});

}  // namespace chord
