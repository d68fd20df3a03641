// Checks a block in one launch, and times it against several.
#pragma once

#include <optional>

#include "bench/rounds.hpp"
#include "block/operands.hpp"
#include "gpu/timer.hpp"
#include "resolver/table.hpp"
#include "search/backend.hpp"
#include "verify/findings.hpp"

namespace chord {

struct BlockTimes {
  Timing one_launch;
  Timing several;
};

/// `times` are of 1 token, 2 tokens and so on.
TableBlock block_entry(const Card& card, const BlockShape& shape, const std::vector<BlockTimes>& times);

class BlockRace {
 public:
  BlockRace(const BlockShape& shape, const chord_activation& activation);

  /// Nothing if one launch cannot run so many tokens. Throws if either way gives a wrong output.
  std::optional<BlockTimes> run(int tokens, double seconds);

 private:
  [[nodiscard]] Graph graph_of(const std::function<void(int draw, cudaStream_t)>& block) const;

  WeightCache weights_;
  BlockOperands operands_;
  Timer timer_;
  Cublas cublas_;
  DeviceBuffer other_weights_;
  DeviceBuffer other_rows_;
};

/// Runs one launch at every size that it takes.
void check_block(const BlockShape& shape, const chord_activation& activation, Findings& findings);

}  // namespace chord
