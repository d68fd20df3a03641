#include "block/operands.hpp"

#include <algorithm>
#include <numeric>
#include <random>

namespace chord {
namespace {

constexpr int kTokens = CHORD_MAX_BLOCK_TOKENS;

/// Scaled so that a row of unit inputs gives unit sums.
DeviceBuffer random_matrix(int n, int k, RowType type, unsigned seed) {
  std::vector<Bits16> values(static_cast<size_t>(n) * k);
  std::minstd_rand random(seed);
  const float step = std::sqrt(3.0F / static_cast<float>(k)) / 1000;
  for (Bits16& value : values) value = to_bits(step * (static_cast<float>(random() % 2001) - 1000), type);
  return DeviceBuffer(values);
}

/// The first experts are the local ones.
DeviceBuffer map_of(const BlockShape& shape) {
  if (shape.all_experts == shape.experts) return {};
  std::vector<int> map(shape.all_experts, -1);
  std::iota(map.begin(), map.begin() + shape.experts, 0);
  return DeviceBuffer(map);
}

}  // namespace

BlockOperands::BlockOperands(const BlockShape& shape, const chord_activation& activation, WeightCache& cache)
    : shape_(shape),
      recipe_(Recipe::with_activation(shape.format, activation)),
      type_(recipe_.coding().type),
      layer_({shape.experts, shape.hidden, shape.width}, recipe_, cache, kDraws * kTokens, shape.top_k),
      expert_map_(map_of(shape)),
      router_(random_matrix(shape.all_experts, shape.hidden, type_, 1)),
      shared_gate_up_(random_matrix((shape.gated ? 2 : 1) * shape.shared_width, shape.hidden, type_, 2)),
      shared_down_(random_matrix(shape.hidden, shape.shared_width, type_, 3)),
      logits_(sizeof(float) * kDraws * kTokens * shape.all_experts),
      ids_(sizeof(int32_t) * kTokens * shape.top_k),
      weights_(ids_.bytes()),
      shared_rows_(sizeof(Bits16) * kTokens * 3 * shape.shared_width),
      shared_out_(shape.shared_width == 0 ? 0 : sizeof(Bits16) * kTokens * shape.hidden),
      cublas_(type_),
      shared_cublas_(type_) {
  cublas_.multiply(layer_.x.data(), router_.data(), logits_.data(), kDraws * kTokens, shape.all_experts,
                   shape.hidden, nullptr, true);
  check_cuda(cudaDeviceSynchronize(), "computing the logits");
}

chord_router BlockOperands::router(int draw) const {
  chord_router rule{};
  rule.size = sizeof(rule);
  rule.logits = logits_.data<float>() + ptrdiff_t{draw} * kTokens * shape_.all_experts;
  rule.topk_ids = ids_.data<int32_t>();
  rule.topk_weights = weights_.data<float>();
  return rule;
}

LayerCall BlockOperands::call(int tokens, int draw, const chord_router& rule, cudaStream_t stream) const {
  LayerCall layer = layer_.call(tokens, shape_.top_k, expert_map_);
  layer.x = layer_.x.data<Bits16>() + ptrdiff_t{draw} * kTokens * shape_.hidden;
  layer.router = &rule;
  layer.context.stream = stream;
  return layer;
}

bool BlockOperands::one_launch(int tokens, int draw, cudaStream_t stream) const {
  chord_router rule = router(draw);
  if (shape_.has_router) rule.logits = nullptr;
  const LayerCall layer = call(tokens, draw, rule, stream);
  const chord_block_args block{.size = sizeof(block),
                               .router_weights = shape_.has_router ? router_.data() : nullptr,
                               .shared_gate_up = shared_gate_up_.data(),
                               .shared_down = shared_down_.data(),
                               .shared_gate = nullptr,
                               .shared_out = shared_out_.data(),
                               .shared_width = shape_.shared_width,
                               .rounds_logits = 0,
                               .even_if_slower = 1};
  const chord_status status = chord_run_block(&layer.gate_up, &layer.down, &layer, &block, &layer.context);
  if (status != CHORD_DECLINED) check(status);
  return status == CHORD_OK;
}

void BlockOperands::several_launches(int tokens, int draw, cudaStream_t stream) const {
  const chord_router rule = router(draw);
  const LayerCall layer = call(tokens, draw, rule, stream);
  if (shape_.shared_width != 0) {
    make_wait(shared_stream_.get(), stream);
    run_shared_expert(layer.x, tokens, shared_stream_.get());
  }
  if (shape_.has_router) {
    cublas_.multiply(layer.x, router_.data(), logits_.data<float>() + (rule.logits - logits_.data<float>()),
                     tokens, shape_.all_experts, shape_.hidden, stream, true);
  }
  launch_layer(layer);
  if (shape_.shared_width != 0) make_wait(stream, shared_stream_.get());
}

void BlockOperands::run_shared_expert(const void* x, int tokens, cudaStream_t stream) const {
  const int width = shape_.shared_width;
  chord_row_args map{};
  map.size = sizeof(map);
  map.x = shared_rows_.data();
  map.out = shared_rows_.data<Bits16>() + ptrdiff_t{2} * kTokens * width;
  map.rows = map.out_rows = tokens;
  map.width = width;
  map.silu_mul = shape_.gated ? 1 : 0;
  map.activation = recipe_.activation;
  map.in_fp16 = type_ == RowType::kFp16 ? 1 : 0;
  shared_cublas_.multiply(x, shared_gate_up_.data(), shared_rows_.data(), tokens,
                          shape_.gated ? 2 * width : width, shape_.hidden, stream);
  check(chord_run_rows(&map, stream));
  shared_cublas_.multiply(map.out, shared_down_.data(), shared_out_.data(), tokens, shape_.hidden, width,
                          stream);
}

}  // namespace chord
