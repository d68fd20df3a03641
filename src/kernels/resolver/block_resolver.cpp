#include "resolver/block_resolver.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace chord {

std::string name_of(const BlockShape& s) {
  return fmt::format("block-e{}of{}-top{}-h{}-w{}-s{}{}{}{}", s.experts, s.all_experts, s.top_k, s.hidden,
                     s.width, s.shared_width, s.gated ? "" : "-ungated", s.has_router ? "" : "-logits",
                     suffix_of_format(s.format));
}

// One launch saves the time between the launches of the dense parts. But it reads memory about a tenth slower
// than the GEMMs do, and each token adds steps. So the saving is a budget, in bytes, that the tokens use up.
// The figures were fitted to races of 22 blocks on an H100, and are used on cards like it.
int heuristic_block_tokens(const BlockShape& s, const Target& target) {
  constexpr std::array<std::string_view, 5> kCards{"h100", "h200", "h200-nvl", "h800", "gh200"};
  const double channels_for_all_sms = 32.0 * target.sms;  // in down; with fewer, some SMs read nothing
  if (std::ranges::count(kCards, target.card) == 0) return 0;
  const int halves = s.gated ? 2 : 1;
  const auto bytes = [&](int n, int k) { return static_cast<double>(expert_bytes(s.format, n, k)); };
  const double expert = bytes(halves * s.width, s.hidden) +
                        bytes(s.hidden, s.width) * std::max(1.0, channels_for_all_sms / s.hidden);
  const double dense = 2.0 * s.hidden * ((s.has_router ? s.all_experts : 0) + (halves + 1) * s.shared_width);
  const double routed = expert * s.top_k * s.experts / s.all_experts;  // for each token
  if (!s.has_router) return dense + routed <= 32e6 ? 1 : 0;            // the router is most of the saving

  const double router_saving = 30e6 + 13e3 * std::min(s.hidden, 4096);  // longer rows saved more
  const double shared_saving = s.shared_width == 0 ? 0 : 45e6;
  constexpr double kTokenSteps = 5e6;
  const double tokens = (router_saving + shared_saving - dense / 2) / (routed + kTokenSteps);
  return static_cast<int>(std::clamp<double>(tokens, 0, CHORD_MAX_BLOCK_TOKENS));
}

BlockResolver::BlockResolver(Target target, const std::vector<BlockEntry>& entries)
    : target_(std::move(target)) {
  for (const BlockEntry& entry : entries) {
    if (entry.card == target_.card) most_tokens_.try_emplace(entry.shape, entry.most_tokens);
  }
}

int BlockResolver::most_tokens(const BlockShape& shape) const {
  const auto found = most_tokens_.find(shape);
  return found != most_tokens_.end() ? found->second : heuristic_block_tokens(shape, target_);
}

}  // namespace chord
