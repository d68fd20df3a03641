"""A whole MoE block: the router's GEMM, top-k, the shared expert, the routed experts and their sum."""

from typing import Literal

import torch
from torch import Tensor

from chord_kernels import _launch, _native
from chord_kernels._branch import beside
from chord_kernels._checks import require_tensor
from chord_kernels._launch import Weight
from chord_kernels.operator import output_for, require_layer, require_rule
from chord_kernels.weights import PackedWeight

_MOST_TOKENS_BESIDE = 256  # above this, the separate sum costs about what the overlap saves


def moe_block(
    x: Tensor,
    w13: PackedWeight,
    w2: PackedWeight,
    router: Tensor,
    top_k: int,
    expert_map: Tensor | None = None,
    *,
    correction_bias: Tensor | None = None,
    scale: float = 1.0,
    shared: tuple[Tensor, Tensor] | None = None,
    shared_gate: Tensor | None = None,
    scoring: Literal["sigmoid", "softmax"] = "sigmoid",
    normalize: bool = True,
    padding: Tensor | None = None,
    topk_ids: Tensor | None = None,
    topk_weights: Tensor | None = None,
    outputs: Tensor | None = None,
    sm_limit: int = 0,
    prefer_one_launch: bool = False,
) -> Tensor:
    """`moe_from_logits` on the FP32 logits `x @ router.T`, plus the output of a shared expert.

    `shared` is that expert's gate_up and down, as `torch.nn.Linear` holds them, with the gates first. It has
    the activation of `w13`. With `shared_gate`, its output is multiplied by sigmoid(x . shared_gate).

    A few tokens take one launch where that is faster, or with `prefer_one_launch` wherever it can run.
    """
    require_layer(w13, w2)
    require_rule(scoring, scale)
    if shared is not None and not (isinstance(shared, tuple | list) and len(shared) == 2):
        raise TypeError("shared must be a pair of tensors: gate_up and down")
    gate_up, down = (None, None) if shared is None else (require_tensor("shared", part) for part in shared)
    out = output_for(outputs, x, w2, w2.n)
    _launch_block(
        out,
        topk_ids,
        topk_weights,
        x,
        w13._fields,
        w2._fields,
        router,
        top_k,
        expert_map,
        correction_bias,
        padding,
        float(scale),
        scoring == "softmax",
        normalize,
        gate_up,
        down,
        shared_gate,
        bool(prefer_one_launch),
        sm_limit,
    )
    return out


def block(
    out: Tensor,
    ids: Tensor | None,
    weights: Tensor | None,
    x: Tensor,
    w13: Weight,
    w2: Weight,
    router: Tensor,
    top_k: int,
    expert_map: Tensor | None,
    bias: Tensor | None,
    padding: Tensor | None,
    scale: float,
    softmax: bool,
    normalize: bool,
    gate_up: Tensor | None,
    down: Tensor | None,
    gate: Tensor | None,
    even_if_slower: bool,
    sm_limit: int,
) -> None:
    """The choice lies inside the operator, so a trace holds for every batch."""
    routes, rule = (top_k, expert_map, bias, padding), (scale, softmax, normalize)
    if _launch.block_in_one_launch(
        out, ids, weights, None, x, w13, w2, router, False, False, *routes, *rule,
        gate_up, down, gate, even_if_slower, sm_limit,
    ):  # fmt: skip
        return

    def run_routed(to: Tensor, add: Tensor | None = None) -> None:
        logits = _dense(x, router, torch.float32)
        _native.moe_from_logits(
            to, ids, weights, x, w13, w2, logits, *routes, add, *rule, 0, False, sm_limit, None
        )

    with torch.no_grad():
        if gate_up is None or down is None or not len(gate_up):
            run_routed(out)
        elif len(x) > _MOST_TOKENS_BESIDE:
            run_routed(out, _shared_output(x, w13, gate_up, down, gate))
        else:
            routed = torch.empty_like(out)  # `out` may be x, which the shared expert reads meanwhile
            with beside(x.device, lambda: _shared_output(x, w13, gate_up, down, gate)) as shared:
                run_routed(routed)
            torch.add(routed, shared, out=out)


def _shared_output(x: Tensor, w13: Weight, gate_up: Tensor, down: Tensor, gate: Tensor | None) -> Tensor:
    activations = x.new_empty(len(x), down.shape[1])
    _native.activate(activations, _dense(x, gate_up), w13)
    if gate is not None:  # the activations are fewer than the outputs
        activations.mul_(_dense(x, gate.view(1, -1), torch.float32).sigmoid_())
    return _dense(activations, down)


def _dense(x: Tensor, weights: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    out = x.new_empty(len(x), len(weights), dtype=dtype)
    _native.dense(out, x, weights)
    return out


_launch_block = _launch.as_operator(
    block,
    "Tensor(a!) out, Tensor(b!)? topk_ids, Tensor(c!)? topk_weights, Tensor x, Weight w13, Weight w2, "
    "Tensor router, SymInt top_k, Tensor? expert_map, Tensor? correction_bias, Tensor? padding, float scale, "
    "bool softmax, bool normalize, Tensor? shared_gate_up, Tensor? shared_down, Tensor? shared_gate, "
    "bool even_if_slower, SymInt sm_limit",
)
