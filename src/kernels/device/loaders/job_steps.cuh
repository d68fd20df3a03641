// What the loaders share. They are single warps that the tensor cores crowd out, so each of their
// instructions costs about ten cycles.
#pragma once

#include "device/pipeline/pipeline.cuh"

namespace chord {

/// A job's extent, in uniform registers.
struct JobSteps {
  int panels;
  int first_step;
  int end_step;

  CHORD_DEVICE explicit JobSteps(const Segment& segment)
      : panels(ptx::uniform(segment.panels)),
        first_step(ptx::uniform(segment.first_step)),
        end_step(first_step + ptx::uniform(segment.steps)) {}

  /// Runs `body(step)` over one panel, with `ring` at the step's stage.
  template <class Body>
  CHORD_DEVICE void for_each_step(Ring& ring, int stages, Body body) const {
#pragma unroll 1
    for (int step = first_step; step < end_step; ++step, ring.advance(stages)) body(step);
  }
};

/// Waits until the consumers have finished the step that lies `distance` steps before the ring's position.
/// They finish steps in order, so a distance below the ring's depth also proves this stage empty.
template <class C>
CHORD_DEVICE void wait_for_consumers(const Pipeline<C>& pipe, const Ring& ring, int distance) {
  const int stage = static_cast<int>(ring.index) - distance;
  const bool last_lap = stage < 0;
  pipe.stage_empty(last_lap ? stage + pipe.params.rings.stages : stage)
      .wait(last_lap ? ring.previous_parity() : ring.parity);
}

}  // namespace chord
