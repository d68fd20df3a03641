"""Where chord's router can stand in for vLLM's."""

from typing import Any

import torch
from vllm import envs
from vllm.model_executor.layers.fused_moe.prepare_finalize.no_dp_ep import MoEPrepareAndFinalizeNoDPEPModular
from vllm.model_executor.layers.fused_moe.router.fused_topk_bias_router import FusedTopKBiasRouter
from vllm.model_executor.layers.fused_moe.router.fused_topk_router import FusedTopKRouter
from vllm.model_executor.layers.fused_moe.router.grouped_topk_router import GroupedTopKRouter

from chord_kernels.serving.for_vllm import lora
from chord_kernels.serving.for_vllm.method import ChordMoEMethod

MOST_BLOCK_TOKENS, _MOST_EXPERTS = 8, 1024

# A router that gains a parameter may have gained a rule.
SIGNATURES = {
    FusedTopKRouter.__init__: "self top_k global_num_experts scoring_func renormalize eplb_state",
    FusedTopKBiasRouter.__init__: """self top_k global_num_experts e_score_correction_bias renormalize
        routed_scaling_factor eplb_state scoring_func hash_indices_table num_fused_shared_experts
        shared_expert_weight bias_vl image_sentinel_lo""",
    GroupedTopKRouter.__init__: """self top_k global_num_experts num_expert_group topk_group renormalize
        scoring_func routed_scaling_factor e_score_correction_bias num_fused_shared_experts eplb_state
        skip_padding""",
}


def bias_of(router: Any) -> torch.Tensor | None:
    return getattr(router, "e_score_correction_bias", None)


def scale_of(router: Any) -> float:
    return float(getattr(router, "routed_scaling_factor", 1))


def can_route(layer: Any, logits: int) -> bool:
    """From so many logits for each token. An all-to-all needs the ids before the layer runs."""
    method = layer.quant_method
    if not isinstance(method, ChordMoEMethod) or method.layout != "layer":
        return False
    experts = method.moe.num_local_experts if layer.expert_map is None else len(layer.expert_map)
    is_local = type(method.moe_kernel.prepare_finalize) is MoEPrepareAndFinalizeNoDPEPModular
    return bool(
        is_local
        and logits == experts <= _MOST_EXPERTS
        and not lora.has_adapters(method.moe_kernel.fused_experts)
    )


def has_chords_rule(router: Any) -> bool:
    """Asked at each call, since vLLM attaches its capture of the routing after the load."""
    kind, bias = type(router), bias_of(router)
    if kind is GroupedTopKRouter:  # its other cases score in the type of the logits
        one_group = router.num_expert_group == router.topk_group == 1
        matches = one_group and router.scoring_func == "sigmoid" and bias is not None
        matches = matches and envs.VLLM_USE_FUSED_MOE_GROUPED_TOPK
    elif kind is FusedTopKBiasRouter:
        matches = router._hash_indices_table is None and not router.num_fused_shared_experts
    else:
        matches = kind is FusedTopKRouter
    return bool(
        matches
        and router.scoring_func in ("sigmoid", "softmax")
        and (bias is None or bias.dtype == torch.float32)
        and scale_of(router) > 0
        and all(
            getattr(router, name, "unknown") is None
            for name in ("eplb_state", "capture_fn", "_routing_replay_out", "bias_vl")
        )
    )
