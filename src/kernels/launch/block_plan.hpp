// How a block's one launch splits its work and lays out its memory. It needs no GPU.
#pragma once

#include "device/block/params.hpp"
#include "resolver/block_shape.hpp"

namespace chord {

struct BlockPlan {
  /// `gates_shared`: the router has one more row, for the shared expert. Throws CHORD_DECLINED if the
  /// kernel cannot run such a block.
  BlockPlan(const BlockShape& shape, int64_t tokens, int arch, int ctas, bool gates_shared);

  /// Gives each exchanged row its place in exchange_bytes() of memory.
  void set_rows(const void* x, void* exchange);
  [[nodiscard]] size_t exchange_bytes() const { return size_t{kChunkBytes} * params.exchange_chunks; }

  block::Params params{};  // with no pointers
  int shared_bytes = 0;

 private:
  void lay_out(const BlockShape& shape, int tokens, int ctas, bool gates_shared);
};

}  // namespace chord
