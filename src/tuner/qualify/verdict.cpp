#include "qualify/verdict.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "results/sweep_result.hpp"

namespace chord {
namespace {

const char* phase_of(const Comparison& c) { return c.tokens <= kMostDecodeTokens ? "decode" : "prefill"; }

std::string outcome(const std::string& peer, double speedup) {
  return speedup >= 1 ? fmt::format("chord is {:.2f}x faster than {}", speedup, peer)
                      : fmt::format("{} is {:.2f}x faster than chord", peer, 1 / speedup);
}

std::string advice(const Verdict& verdict) {
  if (verdict.loses.empty()) return "Use chord.";
  if (verdict.wins.empty()) return "Do not use chord for this model on this card.";
  return fmt::format("So chord suits {}-only instances.", verdict.wins.front());
}

}  // namespace

Verdict verdict_of(const std::vector<Comparison>& comparisons) {
  if (comparisons.empty()) return {{}, {}, "No peer ran, so it is not known whether chord is faster."};
  std::map<std::string, std::map<std::string, Times>> speedups;  // by phase and peer
  for (const Comparison& c : comparisons) speedups[phase_of(c)][c.peer].push_back(c.peer_us / c.chord_us);
  Verdict verdict;
  for (const auto& [phase, peers] : speedups) {
    const auto& [peer, ratios] =
        *std::ranges::min_element(peers, {}, [](const auto& one) { return geometric_mean(one.second); });
    const double speedup = geometric_mean(ratios);
    (speedup >= 1 ? verdict.wins : verdict.loses).push_back(phase);
    verdict.text += fmt::format("In {}, {}. ", phase, outcome(peer, speedup));
  }
  verdict.text += advice(verdict);
  return verdict;
}

std::string format_comparisons(std::vector<Comparison> comparisons) {
  if (comparisons.empty()) return "";
  std::ranges::stable_sort(comparisons, {}, &Comparison::tokens);
  std::string text = fmt::format("{:<7} {:>7} {:>9} {:>9}\n", "phase", "tokens", "chord us", "peer us");
  for (const Comparison& c : comparisons) {
    text += fmt::format("{:<7} {:>7} {:>9.1f} {:>9.1f}  {}\n", phase_of(c), c.tokens, c.chord_us, c.peer_us,
                        outcome(c.peer, c.peer_us / c.chord_us));
  }
  return text;
}

}  // namespace chord
