"""Runs a whole MoE block of a few tokens in one launch, in place of vLLM's runner."""

import functools
from typing import Any

import torch
from torch import Tensor
from vllm import envs
from vllm.model_executor.layers.fused_moe.router.base_router import get_moe_padding_mask
from vllm.model_executor.layers.fused_moe.runner.moe_runner import MoERunner

from chord_kernels import _launch
from chord_kernels.serving import report
from chord_kernels.serving.for_vllm import dense, rule
from chord_kernels.serving.for_vllm.internals import require_parameters
from chord_kernels.serving.for_vllm.method import ChordMoEMethod
from chord_kernels.serving.support import Declined, Unknown, declining_if_changed, require

# A runner that gains a parameter may have gained a step.
_SIGNATURES = rule.SIGNATURES | {
    MoERunner.__init__: """self layer_name moe_config router routed_experts enable_dbo gate shared_experts
        shared_expert_gate routed_input_transform routed_output_transform routed_scaling_factor
        routed_scale_mode""",
    MoERunner._forward_impl: "self hidden_states router_logits shared_experts_input input_ids",
}


def install() -> None:
    for function, names in _SIGNATURES.items():
        require_parameters(function, names.split())
    theirs = MoERunner._forward_impl

    @functools.wraps(theirs)
    def forward(
        runner: Any,
        hidden_states: Tensor,
        router_logits: Tensor,
        shared_experts_input: Tensor | None,
        input_ids: Tensor | None = None,
    ) -> Any:
        if 0 < len(hidden_states) <= rule.MOST_BLOCK_TOKENS and type(runner) is MoERunner:
            try:
                with declining_if_changed():
                    return _run(runner, hidden_states, router_logits, shared_experts_input)
            except Unknown as reason:
                report.left_block(reason)
            except Declined:
                pass
        return theirs(runner, hidden_states, router_logits, shared_experts_input, input_ids)

    MoERunner._forward_impl = forward


def _run(runner: Any, x: Tensor, logits: Tensor, shared_input: Tensor | None) -> Any:
    """Asked at each call, since vLLM wraps and offloads modules after the load."""
    layer, router = runner.routed_experts, runner.router
    method = layer.quant_method
    require(isinstance(method, ChordMoEMethod), "chord has not taken it")
    is_logits = runner.gate is None
    source, rounds = (logits.contiguous(), False) if is_logits else dense.router_of(runner.gate, x)
    require(rule.can_route(layer, source.shape[-1 if is_logits else 0]), "chord cannot route for it")
    require(_is_local(runner) and not envs.VLLM_BATCH_INVARIANT, "something else needs its routes")
    shared = dense.SharedExpert()
    if runner.shared_experts is not None:
        # torch.compile copies each argument, so only the runner can tell that these two are equal.
        has_same_rows = (
            runner.routed_input_transform is None and getattr(shared_input, "shape", None) == x.shape
        )
        require(has_same_rows, "its shared expert takes other rows")
        shared = dense.shared_expert_of(runner.shared_experts._layer, method.activation, x)
    require(shared.gate is None or not is_logits, "its shared expert has a gate of its own")
    if method.profile is not None:
        method.profile.saw_block(0 if shared.down is None else shared.down.shape[1], not is_logits)
    require(rule.has_chords_rule(router), "its router has another rule")

    w13, w2 = (p.packed_weight(p.weight(layer))._fields for p in method.projections)
    x = x.contiguous()
    out, shared_out = torch.empty_like(x), None if shared.down is None else torch.empty_like(x)
    bias, scale = rule.bias_of(router), rule.scale_of(router)
    has_run = _launch.block_in_one_launch(
        out, None, None, shared_out, x, w13, w2, source, is_logits, rounds,
        router.top_k, layer.expert_map, bias, get_moe_padding_mask(len(x)),
        scale, router.scoring_func == "softmax", bool(router.renormalize), *shared, False, 0,
    )  # fmt: skip
    require(has_run, "several launches are faster")
    method.note_batch(x)
    return out if shared_out is None else (shared_out, out)


def _is_local(runner: Any) -> bool:
    """Whether the rows go straight to this GPU's experts."""
    return (
        not runner.do_naive_dispatch_combine
        and runner.moe_config.pcp_size == 1
        and runner.shared_expert_gate is None
    )
