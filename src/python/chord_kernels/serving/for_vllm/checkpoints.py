"""The checkpoints that vLLM's MoE methods load, and the parameters in which each method keeps one."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from vllm.config import get_current_vllm_config_or_none

from chord_kernels.serving.checkpoint import (
    COMPRESSED_INT4,
    COMPRESSED_MXFP4,
    COMPRESSED_NVFP4,
    MODELOPT_NVFP4,
    MXFP4,
    Checkpoint,
)
from chord_kernels.serving.support import Declined, require, require_served, switched_on
from chord_kernels.weights import GROUP_SIZES

_GPTQ = Checkpoint("qweight", "scales", k_first=True)
_WNA16 = Checkpoint("qweight", "scales")

_MARLINS = ("MARLIN", "BATCHED_MARLIN")  # they leave the activations in BF16, whatever the checkpoint says


def _require_weights(kind: str, bits: int, symmetric: bool, group: int | None, act_order: bool) -> None:
    name = f"{'fp' if kind == 'float' else kind}{bits}"
    require_served(weights=name, zero_points=not symmetric, group_size=group, act_order=bool(act_order))


def _value(option: Any) -> Any:
    return getattr(option, "value", option)


def _compressed_tensors(weights: Any) -> Checkpoint:
    # The other two orders only guided the quantiser, and leave each group's weights adjacent.
    act_order = bool(weights.actorder) and _value(weights.actorder) not in ("weight", "static")
    _require_weights(_value(weights.type), weights.num_bits, weights.symmetric, weights.group_size, act_order)
    return COMPRESSED_INT4


def _of_compressed_tensors_method(method: Any) -> Checkpoint:
    require(method.input_quant is None, "its activations are quantised")
    return replace(_compressed_tensors(method.weight_quant), k_first=method.is_transposed)


def _of_gptq_method(method: Any) -> Checkpoint:
    config = method.quant_config
    _require_weights("int", config.weight_bits, config.is_sym, config.group_size, config.desc_act)
    return _GPTQ


def _of_wna16_method(method: Any) -> Checkpoint:
    """vLLM halves this method's group until it divides the shard, and repeats the scales."""
    config, moe = method.quant_config, method.moe
    group = config.group_size
    while group > min(GROUP_SIZES) and (
        moe.intermediate_size_per_partition % group or moe.hidden_dim % group
    ):
        group //= 2
    act_order = bool(config.full_config.get("desc_act"))
    _require_weights("int", config.weight_bits, not config.has_zp, group, act_order)
    return _WNA16


def _of_humming_method(method: Any) -> Checkpoint:
    require(method.force_weight_schema is None, "it is to be requantised")
    inputs = (method.force_input_schema or method.input_schema).to_humming_schema(method.moe.in_dtype)
    require(str(inputs.a_dtype or "bfloat16") == "bfloat16", "its activations are quantised")
    weights = method.weight_schema
    if weights.quant_method == "gptq":
        _require_weights("int", weights.bits, weights.sym, weights.group_size, weights.desc_act)
        return _GPTQ
    require(weights.quant_method == "compressed-tensors", f"its format is {weights.quant_method}")
    require(weights.format == "pack-quantized", f"its format is {weights.format}")
    return _compressed_tensors(weights)


def _of_mxfp4_method(method: Any) -> Checkpoint:
    from vllm.config.quantization import user_activation_override

    require_served(weights="mxfp4")
    asked, is_set = user_activation_override("moe", get_current_vllm_config_or_none())
    require(
        (asked if is_set else method.activation_key) is None or method.mxfp4_backend.name in _MARLINS,
        "its activations are quantised; --quantization-config.moe.activation null keeps them in BF16",
    )
    return MXFP4


def _of_gpt_oss_method(method: Any) -> Checkpoint:
    require_served(weights="mxfp4")
    backend = method.mxfp4_backend.name
    require(
        backend in ("HUMMING", *_MARLINS) or switched_on("CHORD_ALLOW_UNMEASURED"),
        f"chord has not been measured against its backend, {backend}; set CHORD_ALLOW_UNMEASURED=1 to try it",
    )
    return replace(MXFP4, bias="bias" if method.moe.has_bias else None, interleaved=True)


def _of_compressed_mxfp4_method(method: Any) -> Checkpoint:
    require_served(weights="mxfp4", group_size=method.group_size)
    require(not method.use_cutlass_mxfp4, "its activations are quantised")
    return COMPRESSED_MXFP4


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
    "AutoGPTQMoEMethod": _of_gptq_method,
    "MoeWNA16Method": _of_wna16_method,
    "HummingMoEMethod": _of_humming_method,
    "Mxfp4MoEMethod": _of_mxfp4_method,
    "MarlinMxfp4MoEMethod": _of_mxfp4_method,
    "GptOssMxfp4MoEMethod": _of_gpt_oss_method,
    "CompressedTensorsW4A4Mxfp4MoEMethod": _of_compressed_mxfp4_method,
    "ModelOptNvFp4FusedMoE": _of_modelopt_method,
    "CompressedTensorsW4A4Nvfp4MoEMethod": _of_compressed_nvfp4_method,
}


def checkpoint_of(method: Any) -> Checkpoint:
    name = type(method).__name__
    if name not in _READERS:
        raise Declined(f"it is not in a format that chord reads ({name})")
    # For that, vLLM changes the object itself, with checks after loading that chord would skip.
    require("create_weights" not in vars(method), "it is quantised as it loads")
    return _READERS[name](method)
