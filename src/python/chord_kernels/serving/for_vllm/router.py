"""Gives the fused layer the logits themselves, where chord's router follows the rule of vLLM's."""

import functools
from typing import Any

import torch
from torch import Tensor
from vllm import envs
from vllm.model_executor.layers.fused_moe.router.base_router import get_moe_padding_mask
from vllm.model_executor.layers.fused_moe.runner.moe_runner import MoERunner
from vllm.model_executor.layers.fused_moe.runner.shared_experts import SharedExperts, SharedExpertsOrder

from chord_kernels import operator
from chord_kernels.serving.for_vllm import rule
from chord_kernels.serving.for_vllm.internals import require_parameters

_FEW_EXPERTS = 128
_SIGNATURES = rule.SIGNATURES | {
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
        if not (_takes_logits(layer, router_logits) and rule.has_chords_rule(router)):
            others = shared_experts_input, input_ids, shared_experts_overlapping, hidden_states_scale
            return theirs(runner, hidden_states, router_logits, *others)
        runner._maybe_apply_shared_experts(shared_experts_input, before_the_experts)
        routed = _run(layer, router, hidden_states, router_logits)
        if shared_experts_overlapping:
            shared.wait()
        return None if shared is None else shared.output, routed

    MoERunner._apply_quant_method = apply


def _takes_logits(layer: Any, logits: Tensor) -> bool:
    """For a few tokens and many experts, vLLM's router is faster."""
    return (
        (len(logits) > rule.MOST_BLOCK_TOKENS or logits.shape[-1] <= _FEW_EXPERTS)
        and logits.dtype in (torch.float32, torch.bfloat16)
        and rule.can_route(layer, logits.shape[-1])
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
        correction_bias=rule.bias_of(router),
        scale=rule.scale_of(router),
        scoring=router.scoring_func,
        normalize=bool(router.renormalize),
        padding=get_moe_padding_mask(len(x)),
        batch_invariant=bool(envs.VLLM_BATCH_INVARIANT),
    )
