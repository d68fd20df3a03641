// Loaders fill two stages a turn. They are single warps that the tensor cores crowd out, so each of their
// instructions costs about ten cycles: one wait, one fence and one address for two stages keep them ahead.
#pragma once

#include "gemm/pipeline.cuh"

namespace chord {

/// One or two consecutive steps of a panel, and the stages that they go to.
struct Turn {
  int step;
  bool two;
  Ring first;
  Ring last;  // the same as `first` in a turn of one
};

/// A job's extent, in uniform registers.
struct JobSteps {
  int panels;
  int first_step;
  int end_step;

  CHORD_DEVICE explicit JobSteps(const Segment& segment)
      : panels(ptx::uniform(segment.panels)),
        first_step(ptx::uniform(segment.first_step)),
        end_step(first_step + ptx::uniform(segment.steps)) {}

  /// Runs `body(turn)` over one panel.
  template <class Body>
  CHORD_DEVICE void for_each_turn(Ring& ring, int stages, Body body) const {
#pragma unroll 1
    for (int step = first_step; step < end_step; step += 2) {
      Turn turn{step, step + 1 < end_step, ring, ring};
      if (turn.two) turn.last.advance(stages);
      body(turn);
      ring = turn.last;
      ring.advance(stages);
    }
  }
};

/// Consumers release stages in order, so the turn's last stage speaks for both.
template <class C>
CHORD_DEVICE void wait_until_empty(const Pipeline<C>& pipe, const Turn& turn) {
  pipe.stage_empty(turn.last.index).wait(turn.last.previous_parity());
}

}  // namespace chord
