"""Whether chord takes a layer, and in which layout. All of this is known before any weight is loaded."""

from typing import Any

import torch
from vllm import envs
from vllm.config import get_current_vllm_config_or_none
from vllm.platforms import current_platform

from chord_kernels.serving import support
from chord_kernels.serving.checkpoint import Checkpoint
from chord_kernels.serving.for_vllm.activation import activation_of
from chord_kernels.serving.for_vllm.config import ChordConfig
from chord_kernels.serving.support import require

# A model's own subclass may look inside the method that it expects.
_LAYER_CLASSES = ("RoutedExperts", "TransformersRoutedExperts", "GptOssRoutedExperts")

# These deliver rows with their routes, or in a block for each expert, and ask nothing else of the experts.
_ALL_TO_ALLS = (
    "allgather_reducescatter",
    "deepep_high_throughput",
    "deepep_low_latency",
    "deepep_v2",
    "flashinfer_all2allv",
    "flashinfer_nvlink_one_sided",
    "flashinfer_nvlink_two_sided",
    "mooncake_ep",
    "nixl_ep",
)
_NAMED_LAYOUTS = {"indexed": "indexed", "grouped": "contiguous", "grouped_contiguous": "contiguous"}


def choose_layout(layer: Any, method: Any, checkpoint: Checkpoint, last_resort: bool) -> str:
    """Raises Declined if chord should not serve the layer. As the last resort, it serves any GPU it can."""
    moe = layer.moe_config
    _require_consent(moe, checkpoint)
    _require_features(layer, moe, checkpoint)
    _require_sizes(moe, method, checkpoint)
    require(current_platform.is_cuda(), f"vLLM's platform is {current_platform.device_name}, not CUDA")
    support.require_device(last_resort, checkpoint.activations)

    if not checkpoint.is_like_kimis:
        activation = activation_of(layer, checkpoint.interleaved)
        require(activation, f"chord does not have its activation, {moe.activation.value}")
        return "masked" if is_batched(moe) else "layer"

    plain_silu = moe.activation.value == "silu" and all(
        getattr(layer, name) is None for name in ("swiglu_limit", "swiglu_alpha", "swiglu_beta")
    )
    require(
        plain_silu or support.has_real_humming(),
        "its activation is not a plain SiLU(gate) * up",
    )
    if is_batched(moe):
        return "masked"
    named = _NAMED_LAYOUTS.get((envs.VLLM_HUMMING_MOE_GEMM_TYPE or "").lower())
    wants_fused = named is None or isinstance(layer.quant_config, ChordConfig)
    if plain_silu and wants_fused and not support.switched_on("CHORD_SEPARATE_GEMMS"):
        return "layer"
    return named or "indexed"


def _require_consent(moe: Any, checkpoint: Checkpoint) -> None:
    """The user has asked for nothing else. Where Humming is not installed, its name means chord."""
    names = ("auto",) if support.has_real_humming() else ("auto", "humming")
    require(moe.moe_backend in names, f"the backend {moe.moe_backend} was asked for")
    require(not envs.VLLM_HUMMING_USE_F16_ACCUM, "FP16 sums were asked for, and chord sums in FP32 only")
    engine = get_current_vllm_config_or_none()
    require(
        not getattr(getattr(engine, "kernel_config", None), "monokernel", False),
        "--monokernel was asked for, whose kernels read the weights themselves",
    )
    model = getattr(engine, "model_config", None)
    options = getattr(model, "quantization_config", None)
    specs = [getattr(options, "moe", None), *(getattr(options, "targets", None) or {}).values()]
    asked = {key.dtype for spec in specs if (key := getattr(spec, "activation", None))}
    served = {torch.float8_e4m3fn} if checkpoint.activations == "fp8" else set()
    require(
        not envs.VLLM_HUMMING_INPUT_QUANT_CONFIG and asked <= served,
        "quantised activations were asked for",
    )


def _require_features(layer: Any, moe: Any, checkpoint: Checkpoint) -> None:
    parallel = moe.moe_parallel_config
    require(type(layer).__name__ in _LAYER_CLASSES, f"its class is {type(layer).__name__}")
    checkpoint.require_served_in(moe.in_dtype, moe.has_bias)
    require(layer.params_dtype == moe.in_dtype, f"its scales are {layer.params_dtype}, not {moe.in_dtype}")
    require(not moe.is_lora_enabled, "it has LoRA adapters")
    require(not layer.apply_router_weight_on_input, "it weights its inputs")
    require(not layer.expert_map_manager.num_fused_shared_experts, "it holds the shared experts too")
    backend = parallel.all2all_backend
    has_all_to_all = parallel.use_all2all_kernels or backend == "passthrough"
    require(not has_all_to_all or backend in _ALL_TO_ALLS, f"its all-to-all is {backend}")


def _require_sizes(moe: Any, method: Any, checkpoint: Checkpoint) -> None:
    """As `method` will pad them, and for the largest batch, so that no limit first shows while serving."""
    hidden, width = method.maybe_roundup_sizes(
        moe.hidden_dim, moe.intermediate_size_per_partition, moe.in_dtype, moe.moe_parallel_config
    )
    shape = dict(checkpoint.model, experts=moe.num_local_experts, hidden=hidden, width=width)
    tokens = moe.dp_size * moe.pcp_size * moe.max_num_tokens
    support.require_served(**shape, top_k=moe.experts_per_token, max_tokens=tokens)
    if is_batched(moe):
        rows = moe.ep_size * moe.max_num_tokens * moe.num_local_experts
        support.require_served(**shape, top_k=1, max_tokens=rows)


def is_batched(moe: Any) -> bool:
    """Whether rows arrive in a block for each expert. Older releases ask the parallel config."""
    owner = moe if hasattr(moe, "use_batched_activation_format") else moe.moe_parallel_config
    return bool(owner.use_batched_activation_format)
