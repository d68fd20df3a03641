#include "gpu/nvml.hpp"

#include <array>
#include <vector>

#include "gpu/shared_library.hpp"
#include "launch/device.hpp"

namespace chord {
namespace {

// These and the signatures below are from nvml.h, which not every CUDA installation has.
constexpr int kSmClock = 1;
constexpr unsigned long long kSlowdownReasons = 0x8 | 0x20 | 0x40 | 0x80;  // hardware, heat and power brake
constexpr size_t kProcessRecordBytes = 32;                                 // at most
constexpr unsigned kMostProcesses = 1024;

const SharedLibrary& nvml() {
  static const SharedLibrary library = [] {
    SharedLibrary opened("libnvidia-ml.so.1");
    opened.call<int()>("nvmlInit_v2");
    return opened;
  }();
  return library;
}

}  // namespace

std::string driver_version() {
  std::array<char, 80> version{};
  nvml().call<int(char*, unsigned)>("nvmlSystemGetDriverVersion", version.data(),
                                    static_cast<unsigned>(version.size()));
  return version.data();
}

Clocks read_clocks() {
  Clocks clocks;
  try {
    std::array<char, 32> bus{};
    check_cuda(cudaDeviceGetPCIBusId(bus.data(), bus.size(), current_device().ordinal), "reading the bus id");
    void* device = nullptr;
    unsigned long long reasons = 0;
    nvml().call<int(const char*, void**)>("nvmlDeviceGetHandleByPciBusId_v2", bus.data(), &device);
    nvml().call<int(void*, int, unsigned*)>("nvmlDeviceGetClockInfo", device, kSmClock, &clocks.mhz);
    nvml().call<int(void*, int, unsigned*)>("nvmlDeviceGetMaxClockInfo", device, kSmClock, &clocks.max_mhz);
    nvml().call<int(void*, unsigned long long*)>("nvmlDeviceGetCurrentClocksThrottleReasons", device,
                                                 &reasons);
    clocks.slowed = (reasons & kSlowdownReasons) != 0;
    clocks.processes = kMostProcesses;
    std::vector<std::byte> records(kMostProcesses * kProcessRecordBytes);
    nvml().call<int(void*, unsigned*, void*)>("nvmlDeviceGetComputeRunningProcesses_v3", device,
                                              &clocks.processes, records.data());
  } catch (const Error&) {
    clocks.processes = 0;
  }
  return clocks;
}

}  // namespace chord
