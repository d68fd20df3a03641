"""FP8 rows with one scale each, as weights packed with `fp8=True` take them."""

import torch
from torch import Tensor

from chord_kernels import _launch
from chord_kernels._checks import require_tensor
from chord_kernels._formats import FORMATS
from chord_kernels.weights import PackedWeight, require_weight


def quantize_rows(
    x: Tensor,
    x_scale: Tensor | None = None,
    *,
    masked_m: Tensor | None = None,
    weight: PackedWeight | None = None,
) -> tuple[Tensor, Tensor]:
    """BF16 [..., K] to E4M3 [..., K] and FP32 [...], whose product is close to `x`.

    With `x_scale`, FP32 [..., ceil(K / 128)], `x` is E4M3 with a scale for each 128. With `masked_m`, [E],
    only each expert's first rows are read and written.

    With `weight`, the rows are as its GEMMs need them. If that is another order, their type is uint8.
    """
    if weight is not None:
        require_weight("weight", weight)
    if require_tensor("x", x).dim() < 2:
        raise ValueError(f"x has shape {list(x.shape)}, but must have two dimensions or more")
    if x_scale is not None:
        shape = [*x.shape[:-1], -(-x.shape[-1] // 128)]
        if list(require_tensor("x_scale", x_scale).shape) != shape:
            raise ValueError(f"x_scale has shape {list(x_scale.shape)}, but must have {shape}")
    reorders = weight is not None and FORMATS[weight.format].reorders_rows
    rows = x.new_empty(x.shape, dtype=torch.uint8 if reorders else torch.float8_e4m3fn)
    scale = x.new_empty(x.shape[:-1], dtype=torch.float32)
    _launch.quantize_rows(rows, scale, x, by_rows(x_scale), masked_m)
    return rows, scale


def with_one_scale(
    x: Tensor, x_scale: Tensor | None, weight: PackedWeight, masked_m: Tensor | None = None
) -> tuple[Tensor, Tensor | None]:
    """Rescales rows that have a scale for each 128. Any others stay as they are."""
    if (
        x_scale is None
        or require_tensor("x_scale", x_scale).dim() < require_tensor("x", x).dim()
        or x_scale.shape[-1] == 1
    ):
        return x, by_rows(x_scale)
    return quantize_rows(x, x_scale, masked_m=masked_m, weight=weight)


def by_rows(x_scale: Tensor | None) -> Tensor | None:
    """DeepEP stores scales by columns."""
    return None if x_scale is None else require_tensor("x_scale", x_scale).contiguous()
