"""Load time: whether a layer is served, its packed weights, and the tuning rows that hosts align by."""

import importlib
from typing import Any

import torch
from torch import Tensor

from chord_kernels._blocks import block_steps
from chord_kernels.serving import support
from chord_kernels.serving.layer_config import LayerConfig
from chord_kernels.weights import CODES_PER_WORD, pack_w4a16

LAYOUTS = {"indexed": "indexed", "grouped_contiguous": "contiguous", "grouped_masked": "masked"}


def prepare_layer_config(**layer: Any) -> LayerConfig:
    try:
        support.require_schemas(**layer)
    except support.Declined as reason:
        support.decline(reason, "Humming", last_resort=True)
    schema = layer["weight_schema"]
    return LayerConfig(
        layer["shape_n"],
        layer["shape_k"],
        layer["num_experts"],
        schema.weight_scale_group_size,
        schema.b_dtype,
    )


def transform_humming_tensors(config: LayerConfig, tensors: dict[str, Tensor], **_: Any) -> dict[str, Tensor]:
    """The packed weight holds the scales too, and is all the extra memory that this takes."""
    words, scale = tensors["weight"].detach(), tensors["weight_scale"].detach()
    for name, per_element in (("weight", CODES_PER_WORD), ("weight_scale", config.weight_scale_group_size)):
        shape = [config.num_experts, config.shape_n, config.shape_k // per_element]
        if list(tensors[name].shape) != shape:
            raise ValueError(f"{name} has shape {list(tensors[name].shape)}, but must have {shape}")
    if str(config.b_dtype) == support.SIGN_MAGNITUDE:
        ops = importlib.import_module("humming.ops")
        ops.convert_weight(words, support.SIGN_MAGNITUDE, support.OFFSET_CODES, inplace=True)
    packed = pack_w4a16(words, scale.to(torch.bfloat16), packed=True)
    placeholder = scale.new_zeros(config.num_experts, 1)
    tensors["weight_scale"].data = placeholder  # a host that keeps the old scales would hold 11% more
    return {"weight": packed.data, "weight_scale": placeholder}


def prepare_and_transform_humming_tensors(
    tensors: dict[str, Tensor], **layer: Any
) -> tuple[LayerConfig, dict[str, Tensor]]:
    config = prepare_layer_config(**layer)
    return config, transform_humming_tensors(config, tensors)


def get_heuristics_config(
    layer_config: LayerConfig, *, use_f16_accum: bool = False, **_: Any
) -> list[list[Any]]:
    """Rows of [low, high, settings]. They give only the aligner's block: libchord resolves the schedule."""
    if use_f16_accum:
        raise ValueError("chord sums in FP32 only: turn FP16 accumulation off, or set CHORD_DISABLE=1")
    rows: list[list[Any]] = []
    for high, block in block_steps(layer_config.num_experts):
        rows.append([rows[-1][1] if rows else 0, high, {"block_shape": [block, 256, 128]}])
    return rows
