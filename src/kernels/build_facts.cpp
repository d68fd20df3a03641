// Prints, as CMake code, what the build needs to know of the formats, the variants and the architectures.
#include <iostream>

#include "base/architectures.hpp"
#include "device/pipeline/variants.hpp"

int main() {
  using namespace chord;
  for (const Architecture& arch : kArchitectures) {
    std::cout << "list(APPEND chord_archs " << arch.number << ")\n";
    if (arch.has_wgmma) std::cout << "list(APPEND chord_wgmma_archs " << arch.number << ")\n";
  }
  for (int format = 0; format < kFormatCount; ++format) {
    const char* name = kFormats.at(format).name;
    std::cout << "list(APPEND chord_formats " << name << ")\n";
    for (size_t i = 0; i < kVariants.size(); ++i) {
      const char* family = kVariants.at(i).math == CHORD_MATH_WGMMA ? "wgmma" : "mma";
      if (is_compiled(kVariants.at(i), format))
        std::cout << "list(APPEND chord_" << family << "_variants_" << name << ' ' << i << ")\n";
    }
  }
}
