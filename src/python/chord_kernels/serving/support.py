"""Which layers and GPUs chord serves."""

import os
from typing import Any

import torch

from chord_kernels import _native
from chord_kernels.weights import GROUP_SIZES

# Humming recodes weights that never use code 0 into the second of these.
OFFSET_CODES, SIGN_MAGNITUDE = "uint4", "float4e0m3"


def switched_on(variable: str) -> bool:
    return os.environ.get(variable, "0") not in ("", "0")


def check_groups(shape_k: int, group_size: int) -> None:
    """No library can serve such a shard: its scales do not exist."""
    if shape_k % group_size != 0:
        raise ValueError(
            f"this shard's K is {shape_k}, which splits a scale group of {group_size}: "
            "use fewer tensor-parallel GPUs, or expert parallelism"
        )


def layer_obstacle(
    shape_n: int,
    shape_k: int,
    weight_schema: Any,
    input_schema: Any = None,
    num_experts: int | None = None,
    has_bias: bool = False,
    torch_dtype: torch.dtype | None = None,
    **_: Any,
) -> str | None:
    """Why chord cannot serve the layer that these arguments of `prepare_layer_config` describe."""
    group = weight_schema.weight_scale_group_size
    activations = getattr(input_schema, "a_dtype", None)
    second_scale = getattr(weight_schema, "weight_scale_2_type", None)
    rules = [
        (bool(num_experts), "it is dense, not a Mixture-of-Experts layer"),
        (
            str(weight_schema.b_dtype) in (OFFSET_CODES, SIGN_MAGNITUDE),
            f"its weights are {weight_schema.b_dtype}, not INT4",
        ),
        (not weight_schema.has_zero_point, "its weights have zero points, but must be symmetric"),
        (group in GROUP_SIZES, f"its scale group is {group}, not one of {GROUP_SIZES}"),
        (
            weight_schema.weight_scale_type.value == "group"
            and (second_scale is None or second_scale.value == "none"),
            "its scales are not one for each group",
        ),
        (
            str(weight_schema.bs_dtype or "bfloat16") == "bfloat16",
            f"its scales are {weight_schema.bs_dtype}, not BF16",
        ),
        ((weight_schema.hadamard_block_size or 0) <= 1, "it needs a Hadamard transform"),
        (torch_dtype in (None, torch.bfloat16), f"its activations are {torch_dtype}, not BF16"),
        (str(activations or "bfloat16") == "bfloat16", f"its activations are {activations}, not BF16"),
        (not has_bias, "it has a bias"),
    ]
    for holds, reason in rules:
        if not holds:
            return reason
    check_groups(shape_k, group)
    try:
        _native.packed_bytes(num_experts or 0, shape_n, shape_k)
    except ValueError as error:
        return str(error)
    return None


def device_obstacle() -> str | None:
    """Why the current GPU is better left to Humming."""
    try:
        name, arch, measured = _native.describe_device()
    except _native.UnsupportedDevice as error:
        return str(error)
    if measured or switched_on("CHORD_ALLOW_UNMEASURED"):
        return None
    return (
        f"no table was measured on {arch}, the {name}'s architecture; "
        "set CHORD_TABLES to a result of `chord tune`, or CHORD_ALLOW_UNMEASURED=1"
    )
