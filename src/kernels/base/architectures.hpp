// The GPU architectures that chord knows. CMake reads its list from the rows below.
#pragma once

#include <array>
#include <cstddef>

namespace chord {

struct Architecture {
  int number;  // 90 for SM90
  bool has_wgmma;
  int shared_kib;  // of an SM
};

inline constexpr std::array kArchitectures{
    Architecture{90, true, 228},   Architecture{100, false, 228}, Architecture{103, false, 228},
    Architecture{120, false, 100}, Architecture{121, false, 100},
};

/// Their numbers.
inline constexpr auto kArchs = [] {
  std::array<int, kArchitectures.size()> numbers{};
  for (size_t i = 0; i < numbers.size(); ++i) numbers.at(i) = kArchitectures.at(i).number;
  return numbers;
}();

/// Throws unless `number` is in the table.
constexpr const Architecture& architecture(int number) {
  size_t i = 0;
  while (kArchitectures.at(i).number != number) ++i;
  return kArchitectures.at(i);
}

/// The system keeps 1 KiB for each CTA.
constexpr int shared_bytes_limit(int arch, int ctas_per_sm) {
  return architecture(arch).shared_kib * 1024 / ctas_per_sm - 1024;
}

}  // namespace chord
