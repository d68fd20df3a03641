"""The checkpoints that vLLM's MoE methods load, and the parameters in which each method keeps one."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from vllm.config import get_current_vllm_config_or_none

from chord_kernels.serving.checkpoint import (
    AWQ,
    COMPRESSED_INT4,
    COMPRESSED_MXFP4,
    COMPRESSED_NVFP4,
    MODELOPT_NVFP4,
    MXFP4,
    Checkpoint,
    of_gptq_settings,
    of_wna16_config,
)
from chord_kernels.serving.support import Declined, Unknown, require, require_served, switched_on, type_name

_MARLINS = ("MARLIN", "BATCHED_MARLIN")  # they leave the activations in BF16, whatever the checkpoint says


def _value(option: Any) -> Any:
    return getattr(option, "value", option)


def _compressed_tensors(weights: Any, dtype: torch.dtype) -> Checkpoint:
    # The other two orders only guided the quantiser, and leave each group's weights adjacent.
    act_order = bool(weights.actorder) and _value(weights.actorder) not in ("weight", "static")
    return COMPRESSED_INT4.of_integers(
        dtype, weights.num_bits, weights.symmetric, weights.group_size, act_order, _value(weights.type)
    )


def _of_compressed_tensors_method(method: Any) -> Checkpoint:
    require(method.input_quant is None, "its activations are quantised")
    return replace(
        _compressed_tensors(method.weight_quant, method.moe.in_dtype), k_first=method.is_transposed
    )


def _of_w4afp8_method(method: Any) -> Checkpoint:
    """vLLM loads a `w4afp8` checkpoint as if it were compressed-tensors."""
    return _compressed_tensors(method.weight_quant, method.moe.in_dtype).in_fp8()


def _of_gptq_method(method: Any) -> Checkpoint:
    config = method.quant_config
    return of_gptq_settings(
        method.moe.in_dtype, config.weight_bits, config.is_sym, config.group_size, config.desc_act
    )


def _of_awq_method(method: Any) -> Checkpoint:
    config = method.quant_config
    return AWQ.of_integers(method.moe.in_dtype, config.weight_bits, not config.zero_point, config.group_size)


def _of_wna16_method(method: Any) -> Checkpoint:
    moe = method.moe
    return of_wna16_config(
        method.quant_config, moe.in_dtype, moe.hidden_dim, moe.intermediate_size_per_partition
    )


def _of_humming_method(method: Any) -> Checkpoint:
    require(method.force_weight_schema is None, "it is to be requantised")
    weights, dtype = method.weight_schema, method.moe.in_dtype
    inputs = (method.force_input_schema or method.input_schema).to_humming_schema(dtype)
    require(type_name(inputs.a_dtype or dtype) == type_name(dtype), "its activations are quantised")
    if weights.quant_method == "gptq":
        return of_gptq_settings(dtype, weights.bits, weights.sym, weights.group_size, weights.desc_act)
    if weights.quant_method == "awq":
        return AWQ.of_integers(dtype, weights.bits, not weights.zero_point, weights.group_size)
    require(weights.quant_method == "compressed-tensors", f"its format is {weights.quant_method}")
    require(weights.format == "pack-quantized", f"its format is {weights.format}")
    return _compressed_tensors(weights, dtype)


def _of_mxfp4_method(method: Any) -> Checkpoint:
    """In FP8 where the user asks for it, or where the model does and vLLM's backend would obey."""
    from vllm.config.quantization import user_activation_override

    key, is_asked = user_activation_override("moe", get_current_vllm_config_or_none())
    if not is_asked and method.mxfp4_backend.name not in _MARLINS:
        key = method.activation_key
    if key is None:
        return MXFP4
    remedy = "--quantization-config.moe.activation null keeps them in BF16"
    require(
        key.dtype == torch.float8_e4m3fn and not key.scale.static,
        f"its activations are quantised, but not to FP8 with scales of their own; {remedy}",
    )
    try:
        require_served(weights="mxfp4", activations="fp8")
    except Declined as reason:
        raise Declined(f"{reason}; {remedy}") from reason
    return replace(MXFP4, activations="fp8")


def _of_gpt_oss_method(method: Any) -> Checkpoint:
    backend = method.mxfp4_backend.name
    require(
        backend in ("TRITON", "HUMMING", *_MARLINS) or switched_on("CHORD_ALLOW_UNMEASURED"),
        f"chord has not been measured against its backend, {backend}; set CHORD_ALLOW_UNMEASURED=1 to try it",
    )
    return replace(MXFP4, bias="bias" if method.moe.has_bias else None, interleaved=True)


def _of_packed_mxfp4_method(method: Any) -> Checkpoint:
    if hasattr(method, "use_cutlass_mxfp4"):  # vLLM 0.35's, which otherwise runs on Marlin
        require(not method.use_cutlass_mxfp4, "its activations are quantised")
        return COMPRESSED_MXFP4
    return replace(COMPRESSED_MXFP4, activations=_of_mxfp4_method(method).activations)


def _require_nvfp4(method: Any, group: int) -> None:
    """Without FP4 instructions, vLLM too leaves the activations in BF16, whatever the checkpoint says."""
    require_served(weights="nvfp4", group_size=group)
    require(
        method.use_a16 or method.nvfp4_backend.name in ("HUMMING", "MARLIN"), "its activations are quantised"
    )
    require(not method.use_global_sf, "its scales cover every rank's experts")


def _of_modelopt_method(method: Any) -> Checkpoint:
    _require_nvfp4(method, method.quant_config.group_size)
    require(
        method.quant_config.weight_scale_encoding is None and not method.csf_scales,
        "its scales are compressed",
    )
    return MODELOPT_NVFP4


def _of_compressed_nvfp4_method(method: Any) -> Checkpoint:
    _require_nvfp4(method, method.group_size)
    return COMPRESSED_NVFP4


# By the exact class, since a subclass may keep its tensors in another way.
_READERS: dict[str, Callable[[Any], Checkpoint]] = {
    "CompressedTensorsWNA16MoEMethod": _of_compressed_tensors_method,
    "CompressedTensorsW4A8Fp8MoEMethod": _of_w4afp8_method,
    "AutoGPTQMoEMethod": _of_gptq_method,
    "AutoAWQMoEMethod": _of_awq_method,
    "MoeWNA16Method": _of_wna16_method,
    "HummingMoEMethod": _of_humming_method,
    "Mxfp4MoEMethod": _of_mxfp4_method,
    "MarlinMxfp4MoEMethod": _of_mxfp4_method,
    "GptOssMxfp4MoEMethod": _of_gpt_oss_method,
    "PackedMxfp4MoEMethod": _of_packed_mxfp4_method,
    "INCMxfp4MoEMethod": _of_packed_mxfp4_method,
    "CompressedTensorsW4A4Mxfp4MoEMethod": _of_packed_mxfp4_method,
    "CompressedTensorsW4A8Mxfp4MoEMethod": _of_packed_mxfp4_method,
    "ModelOptNvFp4FusedMoE": _of_modelopt_method,
    "CompressedTensorsW4A4Nvfp4MoEMethod": _of_compressed_nvfp4_method,
}


def checkpoint_of(method: Any) -> Checkpoint:
    name = type(method).__name__
    if name not in _READERS:
        raise Unknown(f"it is not in a format that chord reads ({name})")
    # For that, vLLM changes the object itself, with checks after loading that chord would skip.
    require("create_weights" not in vars(method), "it is quantised as it loads")
    return _READERS[name](method).in_fp8_if_asked(
        method.moe.hidden_dim, method.moe.intermediate_size_per_partition
    )
