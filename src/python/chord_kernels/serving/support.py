"""Which layers and GPUs chord serves, in either engine."""

import functools
import importlib.util
import os
from pathlib import Path
from typing import Any

import torch

from chord_kernels import _native
from chord_kernels.serving import report

# Humming recodes weights that never use code 0 into the second of these.
OFFSET_CODES, SIGN_MAGNITUDE = "uint4", "float4e0m3"

_NOT_BEHIND_HUMMING = "which chord does not take through Humming's interface"

_TYPE_NAMES = {OFFSET_CODES: "int4", SIGN_MAGNITUDE: "int4", "bfloat16": "bf16", "float16": "fp16"}


class Declined(ValueError):
    """Says why chord does not serve a layer."""


def require(holds: object, reason: str) -> None:
    if not holds:
        raise Declined(reason)


def decline(reason: Declined, other: str, last_resort: bool) -> None:
    """Logs that `other` serves the layer, or fails if nothing else can."""
    if last_resort:
        raise ValueError(
            f"chord cannot serve this layer: {reason}. Install humming-kernels for such layers"
        ) from reason
    report.left_to(other, str(reason))


def switched_on(variable: str) -> bool:
    return os.environ.get(variable, "0") not in ("", "0")


@functools.cache
def has_real_humming() -> bool:
    spec = importlib.util.find_spec("humming")
    return spec is not None and not Path(spec.origin or "").is_relative_to(Path(__file__).parents[1])


def check_groups(shape_k: int, group_size: int) -> None:
    """No library can serve such a shard: its scales do not exist."""
    if shape_k % group_size != 0:
        raise ValueError(
            f"this shard's K is {shape_k}, which splits a scale group of {group_size}: "
            "use fewer tensor-parallel GPUs, or expert parallelism"
        )


def require_served(**model: Any) -> None:
    """Asks the library what it serves. The keywords are those of `_native.check_model`.

    The plugins ask less of it than it can do: `bias` means one that they do not load.
    """
    require(not model.get("bias"), "it has a bias")
    if "group_size" in model:
        model["group_size"] = model["group_size"] or -1
    try:
        _native.check_model(**model)
    except ValueError as error:
        raise Declined(str(error)) from error


def require_general_kernels(**model: Any) -> None:
    """For any activation but the plain SiLU. The library is asked about a bias, which needs the same ones."""
    try:
        _native.check_model(**model, bias=True)
    except ValueError as error:
        format = _native.check_model(**model)
        raise Declined(
            f"its activation needs general kernels: add {format} to CHORD_GENERAL_KERNELS"
        ) from error


def type_name(dtype: object) -> str:
    """The library's name for a type of PyTorch's or Humming's."""
    name = str(dtype or "bfloat16").removeprefix("torch.")
    return _TYPE_NAMES.get(name, name)


def require_device(allow_unmeasured: bool, activations: str = "bf16") -> None:
    try:
        name, arch, measured = _native.describe_device()
    except _native.UnsupportedDevice as error:
        raise Declined(str(error)) from error
    require(activations != "fp8" or arch == "sm90", f"chord has FP8 kernels for sm90, but not for {arch}")
    require(
        measured or allow_unmeasured or switched_on("CHORD_ALLOW_UNMEASURED"),
        f"no table was measured on {arch}, the {name}'s architecture; "
        "set CHORD_TABLES to a result of `chord tune`, or CHORD_ALLOW_UNMEASURED=1",
    )


def require_schemas(
    shape_n: int,
    shape_k: int,
    weight_schema: Any,
    input_schema: Any = None,
    num_experts: int | None = None,
    has_bias: bool = False,
    torch_dtype: torch.dtype | None = None,
    **_: Any,
) -> None:
    """For the projection that these arguments of Humming's `prepare_layer_config` describe."""
    weights, group = weight_schema, weight_schema.weight_scale_group_size
    activations = getattr(input_schema, "a_dtype", None)
    second_scale = getattr(weights, "weight_scale_2_type", None)
    require(num_experts, "it is dense, not a Mixture-of-Experts layer")
    for name in map(type_name, (torch_dtype, activations)):
        require(name == "bf16", f"its activations are {name.upper()}, {_NOT_BEHIND_HUMMING}")
    require(not weights.has_zero_point, f"it has zero points, {_NOT_BEHIND_HUMMING}")
    require_served(weights=type_name(weights.b_dtype), group_size=group, bias=bool(has_bias))
    require(
        weights.weight_scale_type.value == "group" and (second_scale is None or second_scale.value == "none"),
        "its scales are not one for each group",
    )
    require(str(weights.bs_dtype or "bfloat16") == "bfloat16", f"its scales are {weights.bs_dtype}, not BF16")
    require((weights.hadamard_block_size or 0) <= 1, "it needs a Hadamard transform")
    check_groups(shape_k, group)
    try:
        _native.packed_bytes(num_experts or 0, shape_n, shape_k)
    except ValueError as error:
        raise Declined(str(error)) from error
