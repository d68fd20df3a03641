#include "launch/device.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "base/error.hpp"
#include "launch/loading.hpp"
#include "resolver/builtin.hpp"
#include "resolver/environment.hpp"
#include "resolver/overlay.hpp"

namespace chord {
namespace {

Device open_device(int ordinal) {
  cudaDeviceProp properties{};
  check_cuda(cudaGetDeviceProperties(&properties, ordinal), "reading the GPU's properties");
  std::string name = static_cast<const char*>(properties.name);
  Target target{properties.major * 10 + properties.minor, card_of(name), properties.multiProcessorCount};
  check_supported(name, target.arch);
  const Environment& settings = environment();
  if (settings.simulation) settings.simulation->apply(name, target);
  load_kernels(target.arch);

  const Table overlay = settings.tables.contains(target.arch) ? settings.tables.at(target.arch) : Table{};
  Resolver resolver(target, laid_over(overlay, builtin_entries(target.arch), target), settings.pins);
  std::vector<std::string> notices = overlay.notices();
  std::ranges::copy(resolver.notices(), std::back_inserter(notices));
  if (!notices.empty()) {
    fmt::print(stderr, "chord: {}{}\n", notices.front(),
               notices.size() > 1 ? fmt::format("; likewise for {} more entries", notices.size() - 1) : "");
  }
  std::vector<BlockEntry> blocks;
  std::ranges::transform(overlay.blocks, std::back_inserter(blocks), &TableBlock::entry);
  std::ranges::move(builtin_blocks(target.arch), std::back_inserter(blocks));
  return {ordinal, name, target, std::move(resolver), {target, blocks}};
}

}  // namespace

void check_supported(const std::string& name, int arch) {
  if (std::ranges::count(kBuiltArchs, arch) == 0) {
    throw Error(CHORD_UNSUPPORTED_DEVICE,
                fmt::format("the current device, {}, is SM{}, but this build of chord runs on SM{}{}", name,
                            arch, fmt::join(kBuiltArchs, ", SM"),
                            std::ranges::count(kArchs, arch) != 0
                                ? fmt::format(": build it with CHORD_ARCHS={}", arch)
                                : ""));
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
