// One projection at one batch size, under one or more routing draws.
#pragma once

#include <vector>

#include "resolver/entry.hpp"
#include "served/shapes.hpp"
#include "workload/plan.hpp"

namespace chord {

struct Scenario {
  Problem problem{};
  bool down = false;
  std::vector<Draw> draws;        // the first gives the size
  chord_activation activation{};  // of a layer

  [[nodiscard]] int64_t rows() const { return draws.front().expected_rows(); }
  [[nodiscard]] const char* projection() const { return down ? "down" : "gate_up"; }

  /// Refuses a batch that the library would.
  void check_size() const {
    for (const Draw& draw : draws) {
      const int64_t routes =
          is_grouped(problem.layout) ? draw.expected_rows() : int64_t{draw.tokens} * draw.top_k;
      check_matrix(routes, std::max(problem.n, problem.k),
                   fmt::format("the rows of {} tokens", draw.tokens).c_str());
    }
  }

  /// A `block_size` of 0 aligns as chord prefers.
  [[nodiscard]] Plan plan(const Draw& draw, int block_size = 0) const {
    return make_plan(draw_routing(draw), usual_encoding(problem.layout),
                     {.input_per_route = down, .block_size = block_size});
  }
};

}  // namespace chord
