// Measures the tuner's timer and floor on this GPU, and exits with 1 if a figure is outside its limits.
#include <fmt/format.h>

#include "gpu/floor.hpp"
#include "gpu/gpu_backend.hpp"
#include "gpu/kernels.hpp"
#include "launch/device.hpp"
#include "resolver/heuristic.hpp"

namespace chord {
namespace {

constexpr double kSeconds = 0.1;

bool report(const char* name, double ratio, double least, double most) {
  fmt::print("{:<52} {:.3f}  (limits {} to {})\n", name, ratio, least, most);
  return least <= ratio && ratio <= most;
}

double peak_bytes_per_us() {
  int kilohertz = 0;
  int bus_bits = 0;
  check_cuda(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrMemoryClockRate, 0), "reading the memory clock");
  check_cuda(cudaDeviceGetAttribute(&bus_bits, cudaDevAttrGlobalMemoryBusWidth, 0), "reading the bus width");
  return 2e-3 * kilohertz * bus_bits / 8;
}

/// Of the heuristic's schedule, raced against itself.
std::vector<Times> race_twins(GpuBackend& backend, const Problem& problem, int tokens) {
  backend.load({problem, false, {{Traffic::kUniform, tokens, 8, problem.experts, problem.experts, 1}}});
  const Schedule schedule = heuristic_schedule(problem, int64_t{8} * tokens, current_device().target.arch,
                                               current_device().target.sms);
  return backend.race({schedule, schedule}, kSeconds);
}

bool run() {
  GpuBackend backend;
  const auto weights = [&]() -> const DeviceWeights& { return *backend.gemm().operands().weights; };
  const auto work = [&] { return work_of(backend.gemm().plan().host(), weights().packed()); };

  // One TP8 token's weights fit in L2, so a timer with a warm cache would flatter them.
  const std::vector<Times> twins = race_twins(backend, {CHORD_LAYOUT_INDEXED, 384, 512, 7168}, 1);
  bool holds = report("A schedule's time over its own", twins[0][0] / twins[1][0], 0.98, 1.02);
  holds &=
      report("Its bandwidth over the card's peak", work().bytes / twins[0][0] / peak_bytes_per_us(), 0, 1);

  // The launch alone keeps that figure under the peak, so show too that a second read at once is quicker.
  const DeviceBuffer sink(4);
  const auto read = [&] { read_memory(weights().packed().data, 16 << 20, sink.data<uint32_t>()); };
  const Times us = backend.timer().mean_us({[] {}, read, [&] { read(), read(); }}, 100);
  holds &= report("A second read's time over the first's", (us[2] - us[1]) / (us[1] - us[0]), 0, 0.9);

  const double small_us = race_twins(backend, {CHORD_LAYOUT_INDEXED, 32, 1024, 512}, 8192)[0][0];
  const double memory_us = floor_us(backend.timer(), weights(), work(), HUGE_VAL, kSeconds);
  return report("The memory's floor over the time of small experts", memory_us / small_us, 0, 1.1) && holds;
}

}  // namespace
}  // namespace chord

int main() {
  bool holds = false;
  if (chord::guarded([&] { holds = chord::run(); }) != CHORD_OK) std::puts(chord_last_error());
  return holds ? 0 : 1;
}
