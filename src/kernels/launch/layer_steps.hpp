// The launches of a checked layer. Between the two GEMMs, rows lie in the order of their experts.
#pragma once

#include "device/routing/router_rule.hpp"
#include "launch/device.hpp"
#include "launch/gemm_launch.hpp"
#include "launch/workspace.hpp"
#include "served/weights.hpp"

namespace chord {

struct LayerCall : chord_layer_args {
  chord_packed gate_up;
  chord_packed down;
  chord_context context;
  chord_router rule{};       // `router` as this version has it; all zero without one
  chord_adapter products{};  // likewise for `adapter`
};

/// How many experts the ids may name.
constexpr int id_count(const LayerCall& layer) {
  return layer.expert_map != nullptr ? layer.global_experts : layer.down.experts;
}

/// What a layer needs beside the GEMMs' workspace. It holds nothing from one call to the next.
struct LayerScratch {
  static constexpr size_t kAlignment = 256;
  static constexpr size_t aligned(size_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

  /// A GEMM's input in FP8.
  struct QuantizedRows {
    size_t codes;
    size_t scales;
    size_t end;

    constexpr QuantizedRows(size_t start, size_t rows, size_t width)
        : codes(start), scales(codes + aligned(rows * width)), end(scales + aligned(rows * sizeof(float))) {}
  };

  size_t sorted_ids = aligned((CHORD_MAX_EXPERTS + 1) * sizeof(int64_t));  // the offsets come first
  size_t activations;
  QuantizedRows x;
  QuantizedRows down_rows;
  size_t route_outputs;
  size_t bytes;

  constexpr LayerScratch(size_t tokens, size_t routes, size_t hidden, size_t width, RowType type)
      : activations(sorted_ids + aligned(routes * sizeof(int32_t))),
        x(activations + aligned(2 * routes * width), type == RowType::kFp8 ? tokens : 0, hidden),
        down_rows(x.end, type == RowType::kFp8 ? routes : 0, width),
        route_outputs(down_rows.end),
        bytes(route_outputs + 2 * routes * hidden) {}

  /// An adapter has its own room for the routes' outputs, so gate_up's sums take their place.
  constexpr explicit LayerScratch(const LayerCall& layer)
      : LayerScratch(layer.tokens, layer.tokens * layer.top_k,
                     layer.adapter != nullptr ? layer.gate_up.n : layer.down.n, layer.down.k,
                     row_type(layer.down)) {}
};

/// The caller's estimate of the local routed rows, or else this GPU's even share, rounded up.
int64_t expected_rows(const LayerCall& layer);

RouterParams router_params(const LayerCall& layer);

class LayerSteps {
 public:
  /// `partials` is null to take them from the workspace.
  LayerSteps(const LayerCall& layer, void* scratch, const Device& device, void* partials = nullptr);

  /// Every step, chained.
  void run(const Schedule& gate_up_schedule, const Schedule& down_schedule) const;

  /// The same with an adapter. gate_up then leaves its activation to a launch of its own.
  void run_adapted(const Schedule& gate_up_schedule, const Schedule& down_schedule) const;

  /// The steps one by one, each of which the benchmark also times alone. Only FP8 has anything to quantize.
  void sort() const;
  void quantize_x(bool sorted, bool starts_early) const;
  void quantize_activations(bool sorted, bool starts_early) const;
  void gate_up(const Schedule& schedule, void* out, bool sorted, Link link) const;
  void down(const Schedule& schedule, bool sorted, Link link) const;
  void sum(bool starts_early) const;

  [[nodiscard]] void* activations() const { return scratch_ + layout_.activations; }
  [[nodiscard]] int64_t* offsets() const { return reinterpret_cast<int64_t*>(scratch_); }

 private:
  void choose_experts() const;
  void adapt() const;
  [[nodiscard]] int32_t* sorted_ids() const {
    return reinterpret_cast<int32_t*>(scratch_ + layout_.sorted_ids);
  }
  [[nodiscard]] void* plain_sums() const { return scratch_ + layout_.route_outputs; }
  [[nodiscard]] void* route_outputs() const {
    return layer_.adapter != nullptr ? layer_.products.outputs : plain_sums();
  }
  [[nodiscard]] RoutedRows rows(bool sorted) const;
  [[nodiscard]] bool has_fp8_rows() const { return row_type(layer_.down) == RowType::kFp8; }
  [[nodiscard]] bool quantizes_x() const {
    return has_fp8_rows() && (layer_.x_scale == nullptr || layer_.x_scale_group != 0);
  }
  [[nodiscard]] float* scales_of(const LayerScratch::QuantizedRows& rows) const {
    return reinterpret_cast<float*>(scratch_ + rows.scales);
  }
  [[nodiscard]] GemmCall gemm_of(const chord_packed& weights, const LayerScratch::QuantizedRows& x,
                                 void* out) const;

  LayerCall layer_;
  int routes_;
  Choices choices_;
  LayerScratch layout_;
  uint8_t* scratch_;
  void* partials_;
  const Target* target_;
};

}  // namespace chord
