"""Rows that arrive in a block for each expert, as from DeepEP in its low-latency mode."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from chord_kernels import operator
from chord_kernels.quantize import quantize_rows
from chord_kernels.weights import PackedWeight


def through_experts(
    x: Tensor,
    x_scale: Tensor | None,
    projections: Sequence[PackedWeight],
    counts: Tensor,
    outputs: Sequence[Tensor | None] = (None, None),
    **options: Any,
) -> Tensor:
    """[E, max_m, hidden] to [E * max_m, hidden], with no weighting, which the all-to-all does."""
    for weight, out in zip(projections, outputs, strict=True):
        if weight.format.endswith("-fp8") and x_scale is None:
            x, x_scale = quantize_rows(x, masked_m=counts)
        x, x_scale = operator.masked(x, weight, counts, outputs=out, x_scale=x_scale, **options), None
    return x
