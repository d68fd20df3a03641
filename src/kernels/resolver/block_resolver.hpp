// Says up to how many tokens a block is faster in one launch: by this card's entry, or by the heuristic.
#pragma once

#include <array>
#include <map>
#include <vector>

#include "resolver/block_shape.hpp"
#include "resolver/resolver.hpp"

namespace chord {

/// Generated headers hold the text as a literal; a table that was read owns it.
template <class Text>
struct BasicBlockEntry {
  Text card;
  BlockShape shape;
  int most_tokens;  // 0 if one launch never wins
};

using BlockEntry = BasicBlockEntry<std::string>;
using BuiltinBlock = BasicBlockEntry<const char*>;

namespace generated {

/// The header of a table that has blocks specialises this.
template <int kArch>
inline constexpr std::array<BuiltinBlock, 0> kBlocks{};

}  // namespace generated

/// It errs towards several launches.
int heuristic_block_tokens(const BlockShape& shape, const Target& target);

class BlockResolver {
 public:
  /// Of two entries for one shape, the earlier wins. Those of other cards are passed over.
  BlockResolver(Target target, const std::vector<BlockEntry>& entries);

  [[nodiscard]] int most_tokens(const BlockShape& shape) const;

 private:
  Target target_;
  std::map<BlockShape, int> most_tokens_;
};

}  // namespace chord
