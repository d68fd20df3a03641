#include "block/race.hpp"

#include <cmath>

#include "results/code_hash.hpp"
#include "tables/blocks.hpp"

namespace chord {
namespace {

// A dense GEMM that stands for the rest of a model's layer. Its weights are more than L2 holds.
constexpr int kOtherN = 4096;
constexpr int kOtherK = 8192;

}  // namespace

TableBlock block_entry(const Card& card, const BlockShape& shape, const std::vector<BlockTimes>& times) {
  Json evidence{{"one_launch_us", Json::array()}, {"several_us", Json::array()}};
  for (const BlockTimes& time : times) {
    evidence["one_launch_us"].push_back(std::round(time.one_launch.us * 10) / 10);
    evidence["several_us"].push_back(std::round(time.several.us * 10) / 10);
  }
  Json record = block_key(card_of(card.device), shape);
  record["most_tokens"] = winning_tokens(evidence);
  record.update(evidence);
  record.update({{"device", card.device},
                 {"driver", card.driver},
                 {"toolkit", card.toolkit},
                 {"kernel", block_code_hash(card.arch, shape.format)}});
  return parse_block(record);
}

BlockRace::BlockRace(const BlockShape& shape, const chord_activation& activation)
    : operands_(shape, activation, weights_),
      cublas_(RowType::kBf16),
      other_weights_(sizeof(Bits16) * 2 * kOtherN * kOtherK),
      other_rows_(sizeof(Bits16) * (kOtherN + kOtherK)) {}

/// Much of a small block's time lies between its launches, so it is timed among other kernels in a graph.
Graph BlockRace::graph_of(const std::function<void(int, cudaStream_t)>& block) const {
  const auto launch = [&](cudaStream_t stream) {
    for (int draw = 0; draw < BlockOperands::kDraws; ++draw) {
      cublas_.multiply(other_rows_.data(),
                       other_weights_.data<Bits16>() + ptrdiff_t{draw % 2} * kOtherN * kOtherK,
                       other_rows_.data<Bits16>() + kOtherK, 1, kOtherN, kOtherK, stream);
      block(draw, stream);
    }
  };
  launch(nullptr);  // cuBLAS loads its kernels
  return Graph(launch);
}

std::optional<BlockTimes> BlockRace::run(int tokens, double seconds) {
  if (tokens > CHORD_MAX_BLOCK_TOKENS || !operands_.one_launch(tokens, 0, nullptr)) return std::nullopt;
  const auto one = [&](int draw, cudaStream_t stream) { operands_.one_launch(tokens, draw, stream); };
  const auto several = [&](int draw, cudaStream_t stream) {
    operands_.several_launches(tokens, draw, stream);
  };
  const auto checked = [&](const auto& block, const char* way) {
    if (const std::string fault = operands_.fault(tokens, [&] { block(0, nullptr); }); !fault.empty())
      throw Error(CHORD_INTERNAL_ERROR,
                  fmt::format("a block of {} tokens failed in {}: {}", tokens, way, fault));
    return graph_of(block);
  };
  const std::array graphs{graph_of([](int, cudaStream_t) {}), checked(one, "one launch"),
                          checked(several, "several launches")};
  std::vector<Contender> contenders;
  contenders.reserve(graphs.size());
  for (const Graph& graph : graphs)
    contenders.emplace_back([&](double time) { return timer_.sustained_us([&] { graph.replay(); }, time); });
  const std::vector<Timing> times = time_in_rounds(contenders, seconds);
  const auto of_a_block = [&](Timing time) {
    for (double* us : {&time.us, &time.least_us, &time.most_us})
      *us = (*us - times[0].us) / BlockOperands::kDraws;
    return time;
  };
  return BlockTimes{of_a_block(times[1]), of_a_block(times[2])};
}

void check_block(const BlockShape& shape, const chord_activation& activation, Findings& findings) {
  WeightCache weights;
  BlockOperands operands(shape, activation, weights);
  for (int tokens = 1; tokens <= CHORD_MAX_BLOCK_TOKENS && operands.one_launch(tokens, 0, nullptr);
       ++tokens) {
    ++findings.checks;
    const std::string fault = operands.fault(tokens, [&] { operands.one_launch(tokens, 0, nullptr); });
    if (!fault.empty())
      findings.failures.push_back(fmt::format("{}, {} tokens: {}", name_of(shape), tokens, fault));
  }
}

}  // namespace chord
