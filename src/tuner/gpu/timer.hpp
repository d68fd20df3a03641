// The one timing method, that of triton.testing.do_bench: zero 256 MB to empty L2, time one call with
// events, and take the mean.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>
#include <vector>

#include "gpu/buffer.hpp"

namespace chord {

using Call = std::function<void()>;

class Timer {
 public:
  static constexpr size_t kFlushBytes = size_t{256} << 20;
  /// About what emptying L2 adds to each sample's wall time.
  static constexpr double kFlushUs = 70;

  Timer();

  /// The mean time of each call, in microseconds, over `laps` passes through them all.
  std::vector<double> mean_us(const std::vector<Call>& calls, int laps);

  /// The mean over about `seconds`, after a tenth of that to warm up.
  double sustained_us(const Call& call, double seconds);

  /// The same for a call that is timed elsewhere, by `mean_of(laps)`.
  static double sustained_us(const std::function<double(int)>& mean_of, double seconds);

  /// How many passes through calls of these times fill `seconds`.
  static int laps_for(const std::vector<double>& us, double seconds);

 private:
  using Event = std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)>;

  DeviceBuffer flush_;
  std::vector<Event> events_;
};

}  // namespace chord
