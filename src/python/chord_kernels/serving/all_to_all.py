"""Rows as an all-to-all delivers them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from chord_kernels import operator
from chord_kernels._formats import FORMATS
from chord_kernels.quantize import quantize_rows
from chord_kernels.weights import PackedWeight

FP8_GROUP = 128


def scales_of(x: Tensor, sent: Tensor | None) -> Tensor | None:
    """chord gives a row one scale. That rounds no value again only if the scales that were sent are powers
    of two, and DeepEP sends four such exponents in a word."""
    if sent is not None and sent.dtype == torch.int32:
        exponents = sent.clone(memory_format=torch.contiguous_format).view(torch.float8_e8m0fnu)
        return exponents[..., : x.shape[-1] // FP8_GROUP].float()
    return None if sent is None else sent.contiguous()


def through_experts(
    x: Tensor,
    x_scale: Tensor | None,
    projections: Sequence[PackedWeight],
    counts: Tensor,
    outputs: Sequence[Tensor | None] = (None, None),
    **options: Any,
) -> Tensor:
    """[E, max_m, hidden] to [E * max_m, hidden], with no weighting, which the all-to-all does."""
    x_scale = scales_of(x, x_scale)
    for weight, out in zip(projections, outputs, strict=True):
        if FORMATS[weight.format].activations == "fp8" and x_scale is None:
            x, x_scale = quantize_rows(x, masked_m=counts, weight=weight)
        x, x_scale = operator.masked(x, weight, counts, outputs=out, x_scale=x_scale, **options), None
    return x
