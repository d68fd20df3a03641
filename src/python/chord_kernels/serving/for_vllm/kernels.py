"""Builds vLLM's modular kernel around chord's experts."""

from typing import Any

import torch
from vllm.model_executor.layers.fused_moe.config import FusedMoEQuantConfig
from vllm.model_executor.layers.quantization.humming import make_humming_moe_kernel
from vllm.utils import deep_gemm

from chord_kernels.serving.all_to_all import FP8_GROUP
from chord_kernels.serving.projection import Projection


def make_kernel(layer: Any, experts: Any, projections: list[Projection]) -> Any:
    """It holds no weights, so it outlives a reload. vLLM's function serves any class of experts."""
    config = FusedMoEQuantConfig.make(weight_dtype="int4")  # it says only what the all-to-all sends
    if projections[0].checkpoint.activations == "fp8" and _sends_powers_of_two(layer.moe_config):
        config = FusedMoEQuantConfig.make(
            torch.float8_e4m3fn, block_shape=[FP8_GROUP] * 2, weight_dtype="int4"
        )
    kernel = make_humming_moe_kernel(
        config, layer.moe_config, experts, routing_tables=layer._expert_routing_tables()
    )
    kernel.fused_experts.projections = projections
    return kernel


def _sends_powers_of_two(moe: Any) -> bool:
    """DeepEP sends FP8 rows in half the time. Under any other scales they would be rounded twice."""
    parallel = moe.moe_parallel_config
    is_asked_by_experts = parallel.use_deepep_ll_kernels
    return bool(
        is_asked_by_experts or (parallel.use_deepep_ht_kernels and deep_gemm.is_deep_gemm_e8m0_used())
    )
