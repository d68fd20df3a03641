#include "served/kernel_sets.hpp"

#include "base/error.hpp"
#include "served/activation.hpp"
#include "served/models.hpp"

namespace chord {

int kernel_set_for(int format, const chord_activation& activation, bool has_bias) {
  if (format == 0 && !has_bias && is_plain(activation)) return 0;
  const auto* found = std::ranges::find_if(
      kKernelSets, [&](const KernelSet& set) { return set.general && set.format == format; });
  if (found == kKernelSets.end()) {
    const char* feature = has_bias ? "INT4 with a bias" : "INT4 with this activation";
    refuse("this build of chord leaves out {}: add {} to CHORD_GENERAL_KERNELS",
           format == 0 ? feature : described(format), kFormats.at(format).name);
  }
  return static_cast<int>(found - kKernelSets.begin());
}

int kernel_set_for(const chord_packed& weights) {
  return kernel_set_for(static_cast<int>(weights.format), weights.activation, weights.has_bias != 0);
}

}  // namespace chord
