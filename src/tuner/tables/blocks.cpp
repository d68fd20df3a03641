#include "tables/blocks.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "launch/block_plan.hpp"
#include "results/code_hash.hpp"

namespace chord {
namespace {

/// An engine's own dense kernels may be faster than cuBLAS's, with which the race runs.
constexpr double kLeastGain = 1.05;

std::vector<double> times_in(const Json& record, const char* key) {
  std::vector<double> times;
  for (const Json& us : array_field(record, key)) {
    if (!us.is_number()) refuse("\"{}\" holds {}, which is no time", key, us.dump());
    times.push_back(us);
  }
  return times;
}

std::string limit_of(const TableBlock* block) {
  return block == nullptr ? "no entry" : fmt::format("one launch up to {} tokens", block->entry.most_tokens);
}

std::string evidence(const TableBlock& block, int arch, size_t tokens) {
  const Json& r = block.record;
  const std::vector<double> one = times_in(r, "one_launch_us");
  const std::vector<double> several = times_in(r, "several_us");
  if (tokens > std::min(one.size(), several.size())) return "";
  return labelled(
      "measured",
      fmt::format("{} us in one launch and {} us in several, on {} (driver {}, CUDA {}){}", one[tokens - 1],
                  several[tokens - 1], shown(r, "device"), shown(r, "driver"), shown(r, "toolkit"),
                  is_stale(block, arch) ? "; stale: on other kernel code" : ""));
}

}  // namespace

int winning_tokens(const Json& record) {
  const std::vector<double> one = times_in(record, "one_launch_us");
  const std::vector<double> several = times_in(record, "several_us");
  const auto wins = [](double own, double other) { return own * kLeastGain <= other; };
  return static_cast<int>(std::ranges::mismatch(one, several, wins).in1 - one.begin());
}

const TableBlock* find_block(const Table& table, const std::string& card, const BlockShape& shape) {
  const auto found = std::ranges::find_if(
      table.blocks, [&](const TableBlock& b) { return b.entry.card == card && b.entry.shape == shape; });
  return found == table.blocks.end() ? nullptr : &*found;
}

std::string explain_block(const std::vector<NamedTable>& tables, const Target& target,
                          const BlockShape& shape, int tokens) {
  const auto way = [&](int most_tokens) {
    return labelled("runs in", tokens <= most_tokens ? "one launch" : "several launches");
  };
  if (guarded([&] { std::ignore = BlockPlan(shape, tokens, target.arch, target.sms, false); }) != CHORD_OK)
    return way(0) + labelled("reason", chord_last_error());
  for (const auto& [name, table] : tables) {
    if (const TableBlock* block = find_block(table, target.card, shape)) {
      return way(block->entry.most_tokens) +
             labelled("origin", fmt::format("exact: {}, in {}", limit_of(block), name)) +
             evidence(*block, target.arch, tokens);
    }
  }
  const int most_tokens = heuristic_block_tokens(shape, target);
  return way(most_tokens) +
         labelled("origin", fmt::format("heuristic: one launch up to {} tokens", most_tokens));
}

std::string diff_blocks(const Table& before, const Table& after) {
  std::set<std::pair<std::string, BlockShape>> keys;
  for (const Table* table : {&before, &after}) {
    for (const auto& [entry, record] : table->blocks) keys.emplace(entry.card, entry.shape);
  }
  std::string text;
  for (const auto& [card, shape] : keys) {
    const std::string was = limit_of(find_block(before, card, shape));
    const std::string now = limit_of(find_block(after, card, shape));
    if (was != now) text += fmt::format("{} {}: {} -> {}\n", card, name_of(shape), was, now);
  }
  return text;
}

}  // namespace chord
