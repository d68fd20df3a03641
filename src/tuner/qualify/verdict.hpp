// What chord's times beside its peers' say about using it on a card.
#pragma once

#include <string>
#include <vector>

namespace chord {

/// Larger batches count as prefill.
constexpr int kMostDecodeTokens = 256;

/// Of the two GEMMs, timed in turns.
struct Comparison {
  std::string peer;  // with its version
  int tokens = 0;
  double chord_us = 0;
  double peer_us = 0;
};

struct Verdict {
  std::vector<std::string> wins;  // the phases in which no peer is faster
  std::vector<std::string> loses;
  std::string text;

  [[nodiscard]] bool is_against() const { return wins.empty() && !loses.empty(); }
};

/// An engine runs one backend at all sizes, so a phase goes by the peer with the best geometric mean.
Verdict verdict_of(const std::vector<Comparison>& comparisons);

/// A line for each.
std::string format_comparisons(std::vector<Comparison> comparisons);

}  // namespace chord
