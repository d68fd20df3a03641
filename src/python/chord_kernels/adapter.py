"""A layer to whose two projections the caller adds products of its own, as LoRA does."""

from collections.abc import Callable

import torch
from torch import Tensor

from chord_kernels import _launch
from chord_kernels._checks import require_tensor
from chord_kernels.operator import output_for, require_layer
from chord_kernels.weights import PackedWeight


def moe_with_adapter(
    x: Tensor,
    w13: PackedWeight,
    w2: PackedWeight,
    topk_ids: Tensor,
    topk_weights: Tensor,
    expert_map: Tensor | None = None,
    *,
    gate_up_add: Tensor,
    add_to_outputs: Callable[[Tensor, Tensor, Tensor], object],
    interleaved: bool = False,
    expected_rows: int | None = None,
    outputs: Tensor | None = None,
    batch_invariant: bool = False,
) -> Tensor:
    """`moe`, with `gate_up_add`, [T, top_k, N], added to gate_up's sums before the activation.

    Before the routes are summed, it calls `add_to_outputs(outputs, activations, factors)`. That multiplies
    its product with `activations` by `factors`, and adds it to `outputs`. All three start with [T, top_k],
    and hold anything for a route that is not local. A CUDA graph can capture the call, but not a trace.
    """
    require_layer(w13, w2)
    out, routes = output_for(outputs, x, w2, w2.n), require_tensor("topk_ids", topk_ids).shape
    activations, by_route = out.new_empty(*routes, w2.k), out.new_empty(*routes, w2.n)
    factors = out.new_empty(routes, dtype=torch.float32)
    _launch.moe_with_adapter(
        out, activations, by_route, factors, x, w13._fields, w2._fields, topk_ids, topk_weights, expert_map,
        gate_up_add, interleaved, lambda: add_to_outputs(by_route, activations, factors),
        expected_rows or 0, batch_invariant,
    )  # fmt: skip
    return out
