#include "resolver/problem.hpp"

#include "base/checks.hpp"

namespace chord {

void check_shape(int experts, int n, int k) {
  check_range(experts, 1, CHORD_MAX_EXPERTS, "experts");
  check_multiple(n, 8, CHORD_MAX_DIMENSION, "n");
  check_multiple(k, packed::kGroupK, CHORD_MAX_DIMENSION, "k");
}

const char* name_of(chord_layout layout) {
  constexpr std::array kNames{"indexed", "contiguous", "masked", "layer"};
  return kNames.at(layout);
}

chord_layout parse_layout(std::string_view name) {
  for (const chord_layout layout : kLayouts) {
    if (name == name_of(layout)) return layout;
  }
  refuse("'{}' is not a layout: use indexed, contiguous, masked or layer", name);
}

std::string suffix_of_format(int number) {
  if (number == 0) return "";
  const FormatInfo& format = kFormats.at(number);
  const std::string group = has_finest_groups(number) ? "" : fmt::format("-g{}", format.group_sizes[0]);
  return fmt::format("-{}{}-{}", format.weights, group, format.activations());
}

std::string name_of(const Problem& p) {
  return fmt::format("{}-e{}-n{}-k{}{}", name_of(p.layout), p.experts, p.n, p.k, suffix_of_format(p.format));
}

}  // namespace chord
