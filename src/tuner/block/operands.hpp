// The operands of a whole block, its two ways to run, and its reference.
#pragma once

#include "gpu/cublas.hpp"
#include "gpu/graph.hpp"
#include "gpu/layer_operands.hpp"
#include "resolver/block_shape.hpp"

namespace chord {

/// The router chooses by the inputs, so each *draw* of those is another routing.
class BlockOperands {
 public:
  static constexpr int kDraws = 16;

  BlockOperands(const BlockShape& shape, const chord_activation& activation, WeightCache& cache);

  /// False if it cannot run.
  bool one_launch(int tokens, int draw, cudaStream_t stream) const;

  /// As an engine runs it: the shared expert on a stream of its own, and cuBLAS for the dense GEMMs.
  void several_launches(int tokens, int draw, cudaStream_t stream) const;

  /// Runs draw 0 in one of those ways, and returns what is wrong, if anything.
  std::string fault(int tokens, const std::function<void()>& run);

 private:
  [[nodiscard]] chord_router router(int draw) const;
  [[nodiscard]] LayerCall call(int tokens, int draw, const chord_router& rule, cudaStream_t stream) const;
  void run_shared_expert(const void* x, int tokens, cudaStream_t stream) const;

  [[nodiscard]] std::vector<float> reference_product(const DeviceBuffer& weights,
                                                     std::span<const Bits16> row) const;
  [[nodiscard]] std::string routing_fault(int token, std::span<const Bits16> x) const;
  [[nodiscard]] std::string shared_fault(int token, std::span<const Bits16> x) const;

  BlockShape shape_;
  Recipe recipe_;
  RowType type_;
  LayerOperands layer_;
  DeviceBuffer expert_map_;
  DeviceBuffer router_;
  DeviceBuffer shared_gate_up_;
  DeviceBuffer shared_down_;
  DeviceBuffer logits_;  // of every draw
  DeviceBuffer ids_;
  DeviceBuffer weights_;
  DeviceBuffer shared_rows_;  // the gates and ups, then the activations
  DeviceBuffer shared_out_;
  Cublas cublas_;
  Cublas shared_cublas_;
  Stream shared_stream_;
};

}  // namespace chord
