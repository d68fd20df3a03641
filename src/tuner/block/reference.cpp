// A block's results against references that share no code with the library.
#include <algorithm>

#include "block/operands.hpp"

namespace chord {

std::vector<float> BlockOperands::reference_product(const DeviceBuffer& weights,
                                                    std::span<const Bits16> row) const {
  return reference_dense(weights.download<Bits16>(), row, type_);
}

/// Scores that differ by less than the GEMM's rounding may be chosen in either order.
std::string BlockOperands::routing_fault(int token, std::span<const Bits16> x) const {
  constexpr float kSlack = 1e-3F;
  std::vector<float> scores = reference_product(router_, x);
  for (float& score : scores) score = 1 / (1 + std::exp(-score));
  std::vector<float> ranked = scores;
  std::ranges::sort(ranked, std::greater());
  const size_t top_k = shape_.top_k;
  const auto ids = ids_.download<uint32_t>(token * top_k, top_k);
  const auto weights = weights_.download<float>(token * top_k, top_k);
  float sum = 0;
  for (const float score : std::span(ranked).first(top_k)) sum += score;
  for (size_t route = 0; route < top_k; ++route) {
    const uint32_t id = ids[route];
    if (id >= scores.size() || std::ranges::count(ids, id) != 1 ||
        std::fabs(scores[id] - ranked[route]) > kSlack)
      return fmt::format("route {} of token {} goes to the wrong expert", route, token);
    if (!(std::fabs(weights[route] * sum - scores[id]) <= kSlack))
      return fmt::format("route {} of token {} has the wrong weight", route, token);
  }
  return "";
}

std::string BlockOperands::shared_fault(int token, std::span<const Bits16> x) const {
  if (shape_.shared_width == 0) return "";
  const std::vector<float> sums = reference_product(shared_gate_up_, x);
  std::vector<Bits16> row;
  for (const float value : activated(sums, static_cast<int>(sums.size()), recipe_))
    row.push_back(to_bits(value, type_));
  const float error = row_error(shared_out_.download<Bits16>(token * x.size(), x.size()),
                                reference_product(shared_down_, row), Tolerance::of_layer(recipe_));
  return error <= 1 ? ""
                    : fmt::format("the shared expert is off by {:.3g} times the tolerance for token {}",
                                  error, token);
}

std::string BlockOperands::fault(int tokens, const std::function<void()>& run) {
  layer_.poison();
  for (DeviceBuffer* written : {&ids_, &weights_, &shared_out_}) {
    if (written->bytes() != 0) written->fill(kPoisonByte);
  }
  check_cuda(cudaDeviceSynchronize(), "poisoning the outputs");
  run();
  check_cuda(cudaDeviceSynchronize(), "running a block");
  const size_t hidden = shape_.hidden;
  for (int token = 0; token < tokens; ++token) {
    const std::vector<Bits16> x = layer_.x.download<Bits16>(token * hidden, hidden);
    for (const std::string& found : {routing_fault(token, x), shared_fault(token, x)}) {
      if (!found.empty()) return found;
    }
  }
  Routing routes{shape_.experts, shape_.top_k,
                 ids_.download<int>(0, static_cast<size_t>(tokens) * shape_.top_k)};
  std::ranges::replace_if(
      routes.expert_of_route, [&](int id) { return id >= shape_.experts; }, -1);
  LayerRouting routing(routes, shape_.experts);
  routing.weights = DeviceBuffer(weights_.download<float>());
  return layer_.gpu_check(routing).fault(layer_.out, layer_.workspace);
}

}  // namespace chord
