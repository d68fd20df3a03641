"""The GEMM call."""

import functools
import json
import math
from typing import Any

from torch import Tensor

from chord_kernels import operator
from chord_kernels.serving.layer_config import LayerConfig
from chord_kernels.serving.loading import LAYOUTS
from chord_kernels.weights import PackedWeight

_parsed = functools.lru_cache(maxsize=256)(json.loads)


def _block_size(tuning_config: str | list[Any], rows: int) -> int:
    """The host aligned by this same lookup, and does not pass the result."""
    for low, high, settings in _parsed(tuning_config) if isinstance(tuning_config, str) else tuning_config:
        if low < max(rows, 1) <= high:
            return int(settings["block_shape"][0])
    raise ValueError(f"tuning_config has no row for {rows} rows")


def humming_forward(
    config: LayerConfig,
    inputs: Tensor,
    weight: Tensor,
    *,
    compute_config: str | dict[str, Any],
    outputs: Tensor | None = None,
    top_k: int = 1,
    valid_shape_m: int = 0,
    local_share: float = 1,
    batch_invariant: bool = False,
    **routing: Any,
) -> Tensor:
    """`local_share` is the part of the `valid_shape_m` rows that is expected on this GPU."""
    compute = _parsed(compute_config) if isinstance(compute_config, str) else compute_config
    layout = LAYOUTS[compute["gemm_type"]]
    packed = PackedWeight(weight, config.shape_n, config.shape_k)
    options: dict[str, Any] = {
        "outputs": outputs,
        "batch_invariant": batch_invariant or bool(compute.get("use_batch_invariant")),
    }
    expected_rows = math.ceil(valid_shape_m * local_share)
    if layout == "indexed":
        return operator.indexed(
            inputs,
            packed,
            routing["sorted_ids"],
            routing["expert_ids"],
            routing["num_tokens_padded"],
            top_k,
            block_m=_block_size(routing["tuning_config"], valid_shape_m or len(inputs) * top_k),
            expected_rows=expected_rows,
            **options,
        )
    if layout == "contiguous":
        return operator.contiguous(
            inputs, packed, offsets=routing["expert_layout"], expected_rows=expected_rows, **options
        )
    expected_m = -(-valid_shape_m // config.num_experts)
    return operator.masked(inputs, packed, routing["expert_layout"].int(), expected_m, **options)
