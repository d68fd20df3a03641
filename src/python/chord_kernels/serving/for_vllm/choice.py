"""Whether chord takes a layer. All of this is known before any weight is loaded."""

import sys
from typing import Any

import torch
from vllm import envs
from vllm.config import get_current_vllm_config_or_none
from vllm.model_executor.layers.quantization.utils.quant_utils import kMxfp8Dynamic
from vllm.platforms import current_platform

from chord_kernels.activations import Activation
from chord_kernels.serving import card, support
from chord_kernels.serving.checkpoint import Checkpoint
from chord_kernels.serving.for_vllm.activation import activation_of
from chord_kernels.serving.for_vllm.standin import has_real_humming
from chord_kernels.serving.projection import projections_of
from chord_kernels.serving.support import Declined, require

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

# These give their experts a post_gemm2_hook once they are loaded, which is too late to decline.
_MODELS_WITH_HOOKS = ("ergo",)

# These move a layer's tensors as another process left them, in the form of that process's kernels.
_PROCESSED_LOADS = (
    "ipc_cache",
    "model_share",
    "modelexpress",
    "runai_streamer_sharded",
    "sharded_state",
    "tensorizer",
)
_CACHE_DAEMONS = ("vllm.preload.daemon", "vllm.model_executor.model_loader.weight_cache.daemon")


def accept(layer: Any, method: Any, checkpoint: Checkpoint, last_resort: bool) -> Activation:
    """Gives the layer's activation, or raises Declined. As the last resort, chord serves any GPU it can."""
    moe, engine = layer.moe_config, get_current_vllm_config_or_none()
    _require_consent(moe, engine, checkpoint)
    _require_deployment(moe, engine)
    _require_features(layer, moe)
    if moe.is_lora_enabled:
        require(checkpoint.activations != "fp8", "it has LoRA adapters and FP8 activations")
        require(not moe.use_batched_activation_format, "it has LoRA adapters and a batched all-to-all")
    if (activation := activation_of(layer, checkpoint.interleaved)) is None:
        raise Declined(f"chord does not have its activation, {moe.activation.value}")
    checkpoint.require_served_in(moe.in_dtype, moe.has_bias, activation)
    sizes = _served_sizes(moe, method, checkpoint)
    require(current_platform.is_cuda(), f"vLLM's platform is {current_platform.device_name}, not CUDA")
    card.require_served([layout_of(moe)], projections_of(checkpoint, *sizes, activation), last_resort)
    return activation


def layout_of(moe: Any) -> str:
    return "masked" if moe.use_batched_activation_format else "layer"


def _setting(engine: Any, *path: str) -> Any:
    """A layer can be built with no engine around it."""
    for name in path:
        engine = getattr(engine, name, None)
    return engine


def _require_consent(moe: Any, engine: Any, checkpoint: Checkpoint) -> None:
    """The user has asked for nothing else. Where Humming is not installed, its name means chord."""
    names = ("auto",) if has_real_humming() else ("auto", "humming")
    require(moe.moe_backend in names, f"the backend {moe.moe_backend} was asked for")
    require(not envs.VLLM_HUMMING_USE_F16_ACCUM, "FP16 sums were asked for, and chord sums in FP32 only")
    require(
        not _setting(engine, "kernel_config", "monokernel"),
        "--monokernel was asked for, whose kernels read the weights themselves",
    )
    options = _setting(engine, "model_config", "quantization_config")
    specs = [getattr(options, "moe", None), *(getattr(options, "targets", None) or {}).values()]
    asked = {key.dtype for spec in specs if (key := getattr(spec, "activation", None))}
    served = {torch.float8_e4m3fn} if checkpoint.activations == "fp8" else set()
    require(
        not envs.VLLM_HUMMING_INPUT_QUANT_CONFIG and asked <= served,
        "quantised activations were asked for",
    )


def _require_deployment(moe: Any, engine: Any) -> None:
    load = _setting(engine, "load_config", "load_format")
    require(load not in _PROCESSED_LOADS, f"--load-format {load} holds weights in another kernel's form")
    require(not sys.modules.keys() & _CACHE_DAEMONS, "vllm preload shares its weights with other processes")
    require(
        not _setting(engine, "parallel_config", "enable_elastic_ep")
        and (moe.elastic_ep_max_dp_size or 0) <= moe.dp_size,
        "--enable-elastic-ep rebuilds its experts after each rescale",
    )
    require(
        _setting(engine, "model_config", "hf_text_config", "model_type") not in _MODELS_WITH_HOOKS,
        "its model works on each route's output before the sum",
    )


def _require_features(layer: Any, moe: Any) -> None:
    parallel = moe.moe_parallel_config
    require(type(layer).__name__ in _LAYER_CLASSES, f"its class is {type(layer).__name__}")
    require(moe.qat_activation_key != kMxfp8Dynamic, "it was trained on MXFP8 activations")
    require(layer.params_dtype == moe.in_dtype, f"its scales are {layer.params_dtype}, not {moe.in_dtype}")
    require(not layer.apply_router_weight_on_input, "it weights its inputs")
    require(not layer.expert_map_manager.num_fused_shared_experts, "it holds the shared experts too")
    backend = parallel.all2all_backend
    has_all_to_all = parallel.use_all2all_kernels or backend == "passthrough"
    require(not has_all_to_all or backend in _ALL_TO_ALLS, f"its all-to-all is {backend}")


def _served_sizes(moe: Any, method: Any, checkpoint: Checkpoint) -> tuple[int, int, int]:
    """As `method` will pad them. It checks the largest batch, so no limit first shows while serving."""
    hidden, width = method.maybe_roundup_sizes(
        moe.hidden_dim, moe.intermediate_size_per_partition, moe.in_dtype, moe.moe_parallel_config
    )
    shape = dict(checkpoint.model, experts=moe.num_local_experts, hidden=hidden, width=width)
    tokens = moe.dp_size * moe.pcp_size * moe.max_num_tokens
    support.require_served(**shape, top_k=moe.experts_per_token, max_tokens=tokens)
    if moe.use_batched_activation_format:
        rows = moe.ep_size * moe.max_num_tokens * moe.num_local_experts
        support.require_served(**shape, top_k=1, max_tokens=rows)
    return moe.num_local_experts, hidden, width
