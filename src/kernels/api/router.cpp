#include "api/router.hpp"

#include <cfloat>

#include "api/structs.hpp"

namespace chord {

void adopt_router(LayerCall& layer, bool has_weights) {
  const chord_router& rule = layer.rule = accept(layer.router, "router");
  if (layer.topk_ids != nullptr || layer.topk_ids64 != nullptr || layer.topk_weights != nullptr)
    refuse("give either a router, or the ids and their weights");
  if (has_weights && (rule.logits != nullptr || rule.logits_bf16 != nullptr))
    refuse("give either the router's weights, or its logits");
  if (!has_weights && layer.tokens > 0 && (rule.logits == nullptr) == (rule.logits_bf16 == nullptr))
    refuse("give exactly one of router.logits and router.logits_bf16");
  check_range(rule.scoring, CHORD_SCORING_SIGMOID, CHORD_SCORING_SOFTMAX, "router.scoring");
  if (!(rule.scale >= 0 && rule.scale <= FLT_MAX))
    refuse("scale is {}, but must be positive and finite", rule.scale);
  check_range(id_count(layer), 1, CHORD_MAX_EXPERTS, "the number of experts to choose from");
  check_range(layer.top_k, 1, std::min(CHORD_MAX_TOP_K, id_count(layer)), "top_k");
  if (layer.tokens > 0) require(rule.topk_ids, "router.topk_ids");
  layer.topk_ids = rule.topk_ids;
  layer.topk_weights = rule.topk_weights;
}

RouterInputs::RouterInputs(const LayerCall& layer)
    : logits(layer.rule.logits != nullptr
                 ? Buffer{layer.rule.logits, 4, "logits", 4 * layer.tokens * id_count(layer)}
                 : Buffer{layer.rule.logits_bf16, 2, "logits", 2 * layer.tokens * id_count(layer), true}),
      bias{layer.rule.correction_bias, 4, "correction_bias", int64_t{4} * id_count(layer), true},
      padding{layer.rule.padding, 1, "padding", layer.tokens, true} {}

}  // namespace chord
