"""The checkpoints that SGLang's MoE methods load, and the parameters in which each method keeps one."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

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
from chord_kernels.serving.support import Unknown, require, require_served

# DeepSeek V4 keeps MXFP4 experts in an FP8 checkpoint.
MXFP4_IN_FP8 = replace(MXFP4, scales="weight_scale_inv")
W4AFP8 = Checkpoint("weight", "weight_scale_inv", signed=True)


def _of_int4_scheme(scheme: Any, layer: Any) -> Checkpoint:
    act_order = scheme.actorder not in (None, "static")
    return replace(COMPRESSED_INT4, k_first=True).of_integers(
        layer.params_dtype, scheme.num_bits, scheme.sym, scheme.group_size, act_order
    )


def _of_w4afp8_scheme(scheme: Any, layer: Any) -> Checkpoint:
    weights = scheme.weight_quant
    act_order = weights.actorder not in (None, "static", "weight")
    return COMPRESSED_INT4.of_integers(
        layer.params_dtype, weights.num_bits, weights.symmetric, weights.group_size, act_order
    ).in_fp8()


def _of_w4afp8_method(method: Any, layer: Any) -> Checkpoint:
    return W4AFP8.of_integers(layer.params_dtype, 4, True, method.quant_config.group_size).in_fp8()


def _of_awq_scheme(scheme: Any, layer: Any) -> Checkpoint:
    config = scheme.quant_config
    return AWQ.of_integers(layer.params_dtype, config.weight_bits, not config.zero_point, config.group_size)


def _of_gptq_method(method: Any, layer: Any) -> Checkpoint:
    config = method.quant_config
    return of_gptq_settings(
        layer.params_dtype, config.weight_bits, config.is_sym, config.group_size, config.desc_act
    )


def _of_wna16_method(method: Any, layer: Any) -> Checkpoint:
    return of_wna16_config(
        method.quant_config, layer.params_dtype, layer.hidden_size, layer.intermediate_size_per_partition
    )


def _of_mxfp4_method(method: Any, layer: Any) -> Checkpoint:
    """`gate_up_interleaved` is on by default, but counts only with gpt-oss's activation."""
    config = layer.moe_runner_config
    interleaved = (
        config.gate_up_interleaved and config.activation == "silu" and config.gemm1_alpha is not None
    )
    return replace(MXFP4, bias="weight_bias" if layer.with_bias else None, interleaved=interleaved)


def _of_fp8_method(method: Any, layer: Any) -> Checkpoint:
    require(method.is_fp4_expert, "its weights are FP8")
    return MXFP4_IN_FP8


def _of_modelopt_method(method: Any, layer: Any) -> Checkpoint:
    config = method.quant_config
    require(config.is_checkpoint_nvfp4_serialized, "it is to be quantised at load")
    require(not config.is_awq, "its inputs are to be scaled, for AWQ")
    require_served(weights="nvfp4", group_size=config.group_size)
    return MODELOPT_NVFP4


# By the exact class, since a subclass may keep its tensors in another way.
_READERS: dict[str, Callable[[Any, Any], Checkpoint]] = {
    "CompressedTensorsWNA16MoE": _of_int4_scheme,
    "CompressedTensorsW4AFP8MoE": _of_w4afp8_scheme,
    "W4AFp8MoEMethod": _of_w4afp8_method,
    "AWQMoEScheme": _of_awq_scheme,
    "GPTQMarlinMoEMethod": _of_gptq_method,
    "MoeWNA16Method": _of_wna16_method,
    "CompressedTensorsW4A16Mxfp4MoE": lambda scheme, layer: COMPRESSED_MXFP4,
    "CompressedTensorsW4A16Nvfp4MoE": lambda scheme, layer: COMPRESSED_NVFP4,
    "Mxfp4MoEMethod": _of_mxfp4_method,
    "Fp8MoEMethod": _of_fp8_method,
    "ModelOptNvFp4FusedMoEMethod": _of_modelopt_method,
}

# These run on Triton or Marlin whichever runner was named. Other methods would fail, or run differently.
_WITH_A_RUNNER_OF_THEIR_OWN = (
    "UnquantizedFusedMoEMethod",
    "MoeWNA16Method",
    "CompressedTensorsWNA16MoE",
    "CompressedTensorsW4A16Mxfp4MoE",
    "CompressedTensorsW4A16Nvfp4MoE",
    "ModelOptNvFp4FusedMoEMethod",
)


def checkpoint_of(method: Any, layer: Any) -> Checkpoint:
    """compressed-tensors has one method, and keeps what differs in the layer's scheme."""
    owner = layer.scheme or method
    name = type(owner).__name__
    if name not in _READERS:
        raise Unknown(f"it is not in a format that chord reads ({name})")
    return _READERS[name](owner, layer)


def load_zeros_as_scales(zeros: Any) -> None:
    """compressed-tensors lays out its zero points as its scales. SGLang's loader would take them for AWQ's,
    and goes by their name."""
    load = zeros.weight_loader

    def load_renamed(param: Any, loaded_weight: Any, weight_name: str, *args: Any, **options: Any) -> Any:
        return load(param, loaded_weight, weight_name.replace("zero_point", "scale"), *args, **options)

    zeros.weight_loader = load_renamed


def has_its_own_runner(method: Any, layer: Any) -> bool:
    return type(layer.scheme or method).__name__ in _WITH_A_RUNNER_OF_THEIR_OWN
