// A worker on the real GPU, in which three of gate_up's candidates run kernels that misbehave.
#include "gpu/gpu_backend.hpp"
#include "helpers.hpp"
#include "search/space.hpp"
#include "worker/worker.hpp"

namespace chord {
namespace {

void launch_or_misbehave(const Operands& operands, const DevicePlan& plan, const Schedule& schedule) {
  const chord_packed& w = operands.weights->packed();
  static const std::vector<Schedule> candidates =
      first_candidates({CHORD_LAYOUT_INDEXED, 4, 512, 1024}, 8, current_card().arch);
  if (w.k == 1024 && schedule == candidates.at(0)) return store_to_nowhere();
  if (w.k == 1024 && schedule == candidates.at(1)) return hang();
  if (w.k == 1024 && schedule == candidates.at(2)) {
    ask_for_a_mebibyte_of_shared_memory();
    return check_cuda(cudaGetLastError(), "launching with too much shared memory");
  }
  launch_schedule(operands, plan, schedule);
}

}  // namespace
}  // namespace chord

int main() {
  chord::serve([] { return std::make_unique<chord::GpuBackend>(chord::launch_or_misbehave); });
}
