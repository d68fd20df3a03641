// The shape of a whole block, which with its card is the key of a table's block entry.
#pragma once

#include <compare>
#include <string>

namespace chord {

struct BlockShape {
  int format;
  int experts;  // local
  int all_experts;
  int top_k;
  int hidden;
  int width;
  int shared_width;  // or 0
  bool gated;
  bool has_router;  // the block does the router's GEMM; or else it is given the logits

  friend auto operator<=>(const BlockShape&, const BlockShape&) = default;
};

/// As in "block-e48of384-top8-h7168-w2048-s256", then "-ungated" and "-logits" where they apply, and the
/// format.
std::string name_of(const BlockShape& shape);

}  // namespace chord
