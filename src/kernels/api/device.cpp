#include "api/device.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "api/kernel_sets.hpp"
#include "api/structs.hpp"
#include "api/workspace.hpp"
#include "resolver/builtin.hpp"
#include "resolver/environment.hpp"

namespace chord {
namespace {

Device open_device(int ordinal) {
  cudaDeviceProp properties{};
  check_cuda(cudaGetDeviceProperties(&properties, ordinal), "reading the GPU's properties");
  const std::string name = static_cast<const char*>(properties.name);
  const Target target{properties.major * 10 + properties.minor, card_of(name),
                      properties.multiProcessorCount};
  check_supported(name, target.arch);
  load_kernels(target.arch);

  const Environment& settings = environment();
  const auto overlay = settings.tables.find(target.arch);
  std::vector<Entry> entries = overlay == settings.tables.end() ? std::vector<Entry>{} : overlay->second;
  std::ranges::copy(builtin_entries(target.arch), std::back_inserter(entries));
  Resolver resolver(target, entries, settings.pins);
  std::vector<std::string> notices = settings.skipped;
  std::ranges::copy(resolver.notices(), std::back_inserter(notices));
  if (!notices.empty()) {
    fmt::print(stderr, "chord: {}{}\n", notices.front(),
               notices.size() > 1 ? fmt::format("; likewise for {} more entries", notices.size() - 1) : "");
  }
  return {ordinal, name, target, std::move(resolver)};
}

}  // namespace

void check_supported(const std::string& name, int arch) {
  constexpr std::array kBuilt{CHORD_BUILT_ARCHS};
  if (std::ranges::find(kBuilt, arch) == kBuilt.end()) {
    throw Error(CHORD_UNSUPPORTED_DEVICE,
                fmt::format("the current device, {}, is SM{}, but this build of chord runs on SM{}", name,
                            arch, fmt::join(kBuilt, ", SM")));
  }
}

const Device& current_device() {
  int ordinal = 0;
  if (const cudaError_t result = cudaGetDevice(&ordinal); result != cudaSuccess) {
    cudaGetLastError();
    throw Error(CHORD_UNSUPPORTED_DEVICE, fmt::format("no usable GPU: {}", cudaGetErrorString(result)));
  }
  static std::mutex mutex;
  static std::map<int, Device> devices;
  const std::lock_guard lock(mutex);
  auto found = devices.find(ordinal);
  if (found == devices.end()) found = devices.emplace(ordinal, open_device(ordinal)).first;
  return found->second;
}

}  // namespace chord

chord_status chord_describe_device(chord_device* device) {
  return chord::guarded([&] {
    chord::check_size(device, "device");
    const chord::Device& d = chord::current_device();
    chord::hand_back<chord_device>({0, d.name.c_str(), d.target.arch, d.resolver.has_measurements() ? 1 : 0,
                                    chord::WorkspaceLayout(d.target.sms, 1).partials_offset},
                                   device, "device");
  });
}
