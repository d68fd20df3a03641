// The one launch of a checked block.
#pragma once

#include "launch/block_plan.hpp"
#include "launch/layer_steps.hpp"

namespace chord {

class BlockLaunch {
 public:
  /// Throws CHORD_DECLINED if one launch cannot run it. The arguments must outlive this.
  BlockLaunch(const LayerCall& layer, const chord_block_args& block, const Device& device);

  [[nodiscard]] const BlockShape& shape() const { return shape_; }

  /// It may hold anything.
  [[nodiscard]] size_t scratch_bytes() const { return plan_.exchange_bytes(); }
  [[nodiscard]] void* scratch_in_workspace() const;

  void run(void* scratch);

 private:
  const LayerCall* layer_;
  const chord_block_args* block_;
  const Target* target_;
  BlockShape shape_;
  BlockPlan plan_;
};

}  // namespace chord
