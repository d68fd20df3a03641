"""Gives the fused layer the logits themselves, where chord's router follows the rule of vLLM's."""

import functools
from typing import Any

import torch
from torch import Tensor
from vllm import envs
from vllm.model_executor.layers.fused_moe.prepare_finalize.no_dp_ep import MoEPrepareAndFinalizeNoDPEPModular
from vllm.model_executor.layers.fused_moe.router.base_router import get_moe_padding_mask
from vllm.model_executor.layers.fused_moe.router.fused_topk_bias_router import FusedTopKBiasRouter
from vllm.model_executor.layers.fused_moe.router.fused_topk_router import FusedTopKRouter
from vllm.model_executor.layers.fused_moe.router.grouped_topk_router import GroupedTopKRouter
from vllm.model_executor.layers.fused_moe.runner.moe_runner import MoERunner
from vllm.model_executor.layers.fused_moe.runner.shared_experts import SharedExperts, SharedExpertsOrder

from chord_kernels import operator
from chord_kernels.serving.for_vllm.internals import require_parameters
from chord_kernels.serving.for_vllm.method import ChordMoEMethod

_MOST_EXPERTS = 1024

# A router that gains a parameter may have gained a rule.
_SIGNATURES = {
    FusedTopKRouter.__init__: "self top_k global_num_experts scoring_func renormalize eplb_state",
    FusedTopKBiasRouter.__init__: """self top_k global_num_experts e_score_correction_bias renormalize
        routed_scaling_factor eplb_state scoring_func hash_indices_table num_fused_shared_experts
        shared_expert_weight bias_vl image_sentinel_lo""",
    GroupedTopKRouter.__init__: """self top_k global_num_experts num_expert_group topk_group renormalize
        scoring_func routed_scaling_factor e_score_correction_bias num_fused_shared_experts eplb_state
        skip_padding""",
    MoERunner._apply_quant_method: """self hidden_states router_logits shared_experts_input input_ids
        shared_experts_overlapping hidden_states_scale""",
    MoERunner._maybe_apply_shared_experts: "self shared_experts_input order",
    SharedExperts.wait: "self",
}


def install() -> None:
    for function, names in _SIGNATURES.items():
        require_parameters(function, names.split())
    theirs, before_the_experts = MoERunner._apply_quant_method, SharedExpertsOrder.NO_OVERLAP

    @functools.wraps(theirs)
    def apply(
        runner: Any,
        hidden_states: Tensor,
        router_logits: Tensor,
        shared_experts_input: Tensor | None,
        input_ids: Tensor | None = None,
        shared_experts_overlapping: bool = False,
        hidden_states_scale: Tensor | None = None,
    ) -> Any:
        layer, router, shared = runner.routed_experts, runner.router, runner.shared_experts
        if not (_takes_logits(layer, router_logits) and _has_chords_rule(router)):
            others = shared_experts_input, input_ids, shared_experts_overlapping, hidden_states_scale
            return theirs(runner, hidden_states, router_logits, *others)
        runner._maybe_apply_shared_experts(shared_experts_input, before_the_experts)
        routed = _run(layer, router, hidden_states, router_logits)
        if shared_experts_overlapping:
            shared.wait()
        return None if shared is None else shared.output, routed

    MoERunner._apply_quant_method = apply


def _takes_logits(layer: Any, logits: Tensor) -> bool:
    """An all-to-all needs the ids before the layer runs."""
    method = layer.quant_method
    if not isinstance(method, ChordMoEMethod) or method.layout != "layer":
        return False
    experts = method.moe.num_local_experts if layer.expert_map is None else len(layer.expert_map)
    return (
        type(method.moe_kernel.prepare_finalize) is MoEPrepareAndFinalizeNoDPEPModular
        and logits.dtype in (torch.float32, torch.bfloat16)
        and logits.shape[-1] == experts <= _MOST_EXPERTS
    )


def _has_chords_rule(router: Any) -> bool:
    """Asked at each call, since vLLM attaches its capture of the routing after the load."""
    kind, bias = type(router), getattr(router, "e_score_correction_bias", None)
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
        and getattr(router, "routed_scaling_factor", 1) > 0
        and all(
            getattr(router, name, "unknown") is None
            for name in ("eplb_state", "capture_fn", "_routing_replay_out", "bias_vl")
        )
    )


def _run(layer: Any, router: Any, x: Tensor, logits: Tensor) -> Tensor:
    layer.quant_method.note_batch(x)
    w13, w2 = (p.packed_weight(p.weight(layer)) for p in layer.quant_method.projections)
    return operator.moe_from_logits(
        x.contiguous(),
        w13,
        w2,
        logits.contiguous(),
        router.top_k,
        layer.expert_map,
        correction_bias=getattr(router, "e_score_correction_bias", None),
        scale=getattr(router, "routed_scaling_factor", 1),
        scoring=router.scoring_func,
        normalize=bool(router.renormalize),
        padding=get_moe_padding_mask(len(x)),
        batch_invariant=bool(envs.VLLM_BATCH_INVARIANT),
    )
