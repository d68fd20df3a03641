#include "gpu/timer.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"

namespace chord {

Timer::Timer() : flush_(kFlushBytes) {}

std::vector<double> Timer::mean_us(const std::vector<Call>& calls, int laps) {
  const size_t samples = calls.size() * laps;
  while (events_.size() < 2 * samples) {
    cudaEvent_t event = nullptr;
    check_cuda(cudaEventCreate(&event), "creating an event");
    events_.emplace_back(event, &cudaEventDestroy);
  }
  for (size_t i = 0; i < samples; ++i) {
    check_cuda(cudaMemsetAsync(flush_.data(), 0, flush_.bytes()), "emptying L2");
    check_cuda(cudaEventRecord(events_[2 * i].get()), "timing");
    calls[i % calls.size()]();
    check_cuda(cudaEventRecord(events_[2 * i + 1].get()), "timing");
  }
  check_cuda(cudaDeviceSynchronize(), "running the kernel");

  std::vector<double> us(calls.size());
  for (size_t i = 0; i < samples; ++i) {
    float ms = 0;
    check_cuda(cudaEventElapsedTime(&ms, events_[2 * i].get(), events_[2 * i + 1].get()), "timing");
    us[i % calls.size()] += 1000.0 * ms / laps;
  }
  return us;
}

int Timer::laps_for(const std::vector<double>& us, double seconds) {
  double lap_us = 0;
  for (const double time : us) lap_us += time + kFlushUs;
  return std::max(1, static_cast<int>(std::lround(seconds * 1e6 / lap_us)));
}

double Timer::sustained_us(const Call& call, double seconds) {
  call();
  return sustained_us([&](int laps) { return mean_us({call}, laps).front(); }, seconds);
}

double Timer::sustained_us(const std::function<double(int)>& mean_of, double seconds) {
  const int laps = laps_for({mean_of(3)}, seconds);
  mean_of(laps / 10 + 1);
  return mean_of(laps);
}

}  // namespace chord
