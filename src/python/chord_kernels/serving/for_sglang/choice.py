"""Whether chord takes a layer. All of this is known before any weight is loaded."""

from typing import Any

from sglang.srt.layers.moe.utils import get_moe_a2a_backend
from sglang.srt.runtime_context import get_exec, get_model, get_parallel

from chord_kernels.activations import Activation
from chord_kernels.serving.checkpoint import MODELOPT_NVFP4, Checkpoint
from chord_kernels.serving.support import require

# A model's own subclass may look inside the method that it expects.
_LAYER_CLASSES = ("FusedMoE", "DeepEPMoE")

# These move a layer's tensors as another process left them, in the form of that process's kernels.
_PROCESSED_LOADS = ("ipc_cache", "presharded", "remote", "remote_instance", "sharded_state")


def sends_fp8() -> bool:
    return bool(get_moe_a2a_backend().is_deepep() and get_exec().moe.deepep_dispatcher_output_dtype == "fp8")


def require_features(layer: Any, checkpoint: Checkpoint, activation: Activation) -> None:
    config = layer.moe_runner_config
    require(type(layer).__name__ in _LAYER_CLASSES, f"its class is {type(layer).__name__}")
    checkpoint.require_served_in(layer.params_dtype, layer.with_bias, activation)
    require(not config.apply_router_weight_on_input, "it weights its inputs")
    require(not config.no_combine, "the model sums its routes itself")
    require(get_parallel().dwdp_size <= 1, "it borrows other GPUs' experts, under DWDP")
    require(get_exec().offload.offload_group_size <= 0, "its weights are offloaded in groups")
    load = get_model().load_format
    require(load not in _PROCESSED_LOADS, f"--load-format {load} holds weights in another kernel's form")
    require(get_model().weight_cache_mode == "off", "a weight cache shares its weights with other processes")
    _require_all_to_all(checkpoint)


def _require_all_to_all(checkpoint: Checkpoint) -> None:
    all_to_all, sent = get_moe_a2a_backend(), get_exec().moe.deepep_dispatcher_output_dtype
    require(all_to_all.is_none() or all_to_all.is_deepep(), f"its all-to-all is {all_to_all.value}")
    require(
        all_to_all.is_none() or sent in ("auto", "bf16", checkpoint.activations),
        f"--deepep-dispatcher-output-dtype is {sent}, but chord takes bf16, or fp8 for FP8 activations",
    )


def refuse_fused_shared_experts(layer: Any, checkpoint: Checkpoint) -> None:
    """SGLang does not trust its own loader with these on Hopper, but avoids them only under Marlin."""
    if checkpoint == MODELOPT_NVFP4 and layer.num_fused_shared_experts:
        raise ValueError(
            "SGLang has fused this ModelOpt model's shared expert with its routed ones. "
            "Pass --disable-shared-experts-fusion"
        )
