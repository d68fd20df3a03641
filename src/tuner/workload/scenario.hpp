// One projection at one batch size, under one or more routing draws.
#pragma once

#include <vector>

#include "resolver/entry.hpp"
#include "workload/plan.hpp"

namespace chord {

struct Scenario {
  Problem problem{};
  bool down = false;
  std::vector<Draw> draws;  // all of one size

  [[nodiscard]] int64_t rows() const { return draws.front().expected_rows(); }
  [[nodiscard]] const char* projection() const { return down ? "down" : "gate_up"; }

  [[nodiscard]] Plan plan(const Draw& draw) const {
    return make_plan(draw_routing(draw), usual_encoding(problem.layout), {.input_per_route = down});
  }
};

}  // namespace chord
