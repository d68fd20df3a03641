"""The GEMM in each routing layout, and the whole layer.

Each runs on the GPU of its tensors and on PyTorch's current stream. A GEMM leaves the rows of no local
expert unwritten. `expected_rows` and `expected_m` affect only speed.

Weights packed for FP8 take E4M3 rows and their `x_scale`: one for each row, or one for each 128 of a row. A
layer takes BF16 rows too. Rows with one scale may need another order, which `quantize_rows` gives them.
"""

import operator
from typing import Literal

from torch import Tensor

from chord_kernels import _launch
from chord_kernels._blocks import block_steps
from chord_kernels._checks import require_integer, require_tensor
from chord_kernels.quantize import by_rows, with_one_scale
from chord_kernels.weights import PackedWeight, pack_w4a16, pack_w4a16_grouped, require_weight

__all__ = [
    "contiguous",
    "indexed",
    "indexed_block_m",
    "masked",
    "moe",
    "moe_from_logits",
    "pack_w4a16",
    "pack_w4a16_grouped",
]

_MAX_TOP_K = 32


def indexed_block_m(weight: PackedWeight, num_tokens: int, top_k: int) -> int:
    """The block size to align the routing with."""
    require_weight("weight", weight)
    require_integer("num_tokens", num_tokens)
    require_integer("top_k", top_k)
    *steps, (_, largest) = block_steps(operator.index(weight.experts))
    for most_rows, block in steps:
        if num_tokens * top_k <= most_rows:
            return int(block)
    return int(largest)


def indexed(
    x: Tensor,
    weight: PackedWeight,
    sorted_ids: Tensor,
    expert_ids: Tensor,
    num_tokens_padded: Tensor,
    top_k: int,
    *,
    block_m: int | None = None,
    expected_rows: int | None = None,
    outputs: Tensor | None = None,
    batch_invariant: bool = False,
    sm_limit: int = 0,
    x_scale: Tensor | None = None,
) -> Tensor:
    """[T, K] to [T * top_k, N], with the routing of vLLM's `moe_align_block_size`.

    `block_m` is the block size that it was aligned with; by default, that of `indexed_block_m`.
    """
    require_weight("weight", weight)
    require_integer("top_k", top_k)
    if not 1 <= top_k <= _MAX_TOP_K:
        raise ValueError(f"top_k is {top_k}, but must be from 1 to {_MAX_TOP_K}")
    out = output_for(outputs, x, weight, weight.k, top_k)
    x, x_scale = with_one_scale(x, x_scale, weight)
    _launch.indexed(
        out,
        x,
        weight._fields,
        sorted_ids,
        expert_ids,
        num_tokens_padded,
        top_k,
        0 if block_m is None else block_m,
        0 if expected_rows is None else expected_rows,
        batch_invariant,
        sm_limit,
        x_scale,
    )
    return out


def contiguous(
    x: Tensor,
    weight: PackedWeight,
    m_indices: Tensor | None = None,
    *,
    offsets: Tensor | None = None,
    expected_rows: int | None = None,
    outputs: Tensor | None = None,
    batch_invariant: bool = False,
    sm_limit: int = 0,
    x_scale: Tensor | None = None,
) -> Tensor:
    """[m, K], sorted by expert, to [m, N]. Give each row's expert (-1 for none), or `offsets` [E + 1]."""
    require_weight("weight", weight)
    out = output_for(outputs, x, weight, weight.k)
    x, x_scale = with_one_scale(x, x_scale, weight)
    _launch.contiguous(
        out,
        x,
        weight._fields,
        m_indices,
        offsets,
        0 if expected_rows is None else expected_rows,
        batch_invariant,
        sm_limit,
        x_scale,
    )
    return out


def masked(
    x: Tensor,
    weight: PackedWeight,
    masked_m: Tensor,
    expected_m: int | None = None,
    *,
    outputs: Tensor | None = None,
    batch_invariant: bool = False,
    sm_limit: int = 0,
    x_scale: Tensor | None = None,
) -> Tensor:
    """[E, max_m, K] or [E * max_m, K] to [E * max_m, N], of which expert e has `masked_m[e]` rows."""
    require_weight("weight", weight)
    out = output_for(outputs, x, weight, weight.k)
    x, x_scale = with_one_scale(x, x_scale, weight, masked_m)
    _launch.masked(
        out,
        x,
        weight._fields,
        masked_m,
        0 if expected_m is None else expected_m,
        batch_invariant,
        sm_limit,
        x_scale,
    )
    return out


def moe(
    x: Tensor,
    w13: PackedWeight,
    w2: PackedWeight,
    topk_ids: Tensor,
    topk_weights: Tensor,
    expert_map: Tensor | None = None,
    *,
    expected_rows: int | None = None,
    outputs: Tensor | None = None,
    batch_invariant: bool = False,
    sm_limit: int = 0,
    x_scale: Tensor | None = None,
) -> Tensor:
    """[T, hidden] to [T, hidden]: each token's weighted sum over its local experts.

    `expert_map` gives each id's local expert, or -1. Remote, negative and too large ids add nothing.
    """
    require_layer(w13, w2)
    out = output_for(outputs, x, w2, w2.n)
    _launch.moe(
        out,
        x,
        w13._fields,
        w2._fields,
        topk_ids,
        topk_weights,
        expert_map,
        0 if expected_rows is None else expected_rows,
        batch_invariant,
        sm_limit,
        by_rows(x_scale),
    )
    return out


def moe_from_logits(
    x: Tensor,
    w13: PackedWeight,
    w2: PackedWeight,
    logits: Tensor,
    top_k: int,
    expert_map: Tensor | None = None,
    *,
    correction_bias: Tensor | None = None,
    scale: float = 1.0,
    add: Tensor | None = None,
    scoring: Literal["sigmoid", "softmax"] = "sigmoid",
    normalize: bool = True,
    padding: Tensor | None = None,
    topk_ids: Tensor | None = None,
    topk_weights: Tensor | None = None,
    expected_rows: int | None = None,
    outputs: Tensor | None = None,
    batch_invariant: bool = False,
    sm_limit: int = 0,
    x_scale: Tensor | None = None,
) -> Tensor:
    """`moe` with the router in front, and `add` added to its result.

    A token's experts are the `top_k` by score + `correction_bias`, with ties going to the lower id. Their
    weights are their scores, over their sum + 1e-20, times `scale`. A token that is true in `padding` gets
    no expert. `topk_ids` and `topk_weights`, if given, receive the choices.
    """
    require_layer(w13, w2)
    require_rule(scoring, scale)
    out = output_for(outputs, x, w2, w2.n)
    _launch.moe_from_logits(
        out,
        topk_ids,
        topk_weights,
        x,
        w13._fields,
        w2._fields,
        logits,
        top_k,
        expert_map,
        correction_bias,
        padding,
        add,
        float(scale),
        scoring == "softmax",
        normalize,
        0 if expected_rows is None else expected_rows,
        batch_invariant,
        sm_limit,
        by_rows(x_scale),
    )
    return out


def require_layer(w13: PackedWeight, w2: PackedWeight) -> None:
    require_weight("w13", w13)
    require_weight("w2", w2)
    if not (w13.gated or w13.activation) or w2.gated or w2.activation:
        raise ValueError("w13 must be packed with gated=True or an activation, and w2 without")


def require_rule(scoring: str, scale: float) -> None:
    if scoring not in ("sigmoid", "softmax"):
        raise ValueError(f"scoring is {scoring!r}, but must be 'sigmoid' or 'softmax'")
    if not isinstance(scale, int | float):
        raise TypeError(f"scale must be a number, not {type(scale).__name__}")
    if not scale > 0:
        raise ValueError(f"scale is {scale}, but must be positive and finite")


def output_for(outputs: Tensor | None, x: Tensor, weight: PackedWeight, k: int, copies: int = 1) -> Tensor:
    """The launch refuses a wrong x before it looks at the output made for it."""
    if outputs is not None:
        return require_tensor("outputs", outputs)
    return require_tensor("x", x).new_empty(
        x.numel() // k * copies, weight.columns, dtype=weight.output_dtype
    )
