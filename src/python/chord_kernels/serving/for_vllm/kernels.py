"""Builds vLLM's modular kernel for a layout.

INT4's separate GEMMs run inside the experts classes that vLLM has for Humming, which supply the aligner and
the sum. Those classes call Humming through a facade, which `route_facade` sends to chord for chord's layers.
"""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

import torch
from vllm.model_executor.layers.fused_moe.config import FusedMoEQuantConfig
from vllm.model_executor.layers.fused_moe.experts import fused_humming_moe
from vllm.model_executor.layers.quantization.humming import make_humming_moe_kernel

from chord_kernels.serving import forward, inputs, loading
from chord_kernels.serving.checkpoint import Checkpoint
from chord_kernels.serving.for_vllm.experts import ChordExperts, ChordFusedExperts, ChordMaskedExperts
from chord_kernels.serving.layer_config import LayerConfig
from chord_kernels.serving.projection import Projection

_OWN_EXPERTS = {"layer": ChordFusedExperts, "masked": ChordMaskedExperts}
_INT4_EXPERTS = {
    "layer": ChordFusedExperts,
    "indexed": fused_humming_moe.HummingIndexedExperts,
    "contiguous": fused_humming_moe.HummingGroupedExperts,
    "masked": fused_humming_moe.BatchedHummingGroupedExperts,
}
_FP8_ALL_TO_ALLS = ("deepep_high_throughput", "deepep_low_latency")
_FP8_GROUP = 128
_FACADE = {
    "get_heuristics_config": loading,
    "humming_forward": forward,
    "may_process_input": inputs,
    "may_quant_input": inputs,
}


def experts_for(checkpoint: Checkpoint, layout: str) -> Any:
    return (_INT4_EXPERTS if checkpoint.is_like_kimis else _OWN_EXPERTS)[layout]


def make_kernel(layer: Any, experts: Any, projections: list[Projection]) -> Any:
    """It holds no weights, so it outlives a reload."""
    is_own = issubclass(experts, ChordExperts)
    config = (
        _config_of_rows(layer.moe_config, projections[0]) if is_own else _config_of_gemms(layer, projections)
    )
    kernel = make_humming_moe_kernel(
        config, layer.moe_config, experts, routing_tables=layer._expert_routing_tables()
    )
    if is_own:
        kernel.fused_experts.projections = projections
    return kernel


def _config_of_rows(moe: Any, gate_up: Projection) -> Any:
    """In any format, it says only what the all-to-all sends. DeepEP sends FP8 rows in half the time."""
    parallel = moe.moe_parallel_config
    is_deepep = parallel.use_all2all_kernels and parallel.all2all_backend in _FP8_ALL_TO_ALLS
    if is_deepep and gate_up.checkpoint.activations == "fp8" and gate_up.k % _FP8_GROUP == 0:
        return FusedMoEQuantConfig.make(
            torch.float8_e4m3fn, block_shape=[_FP8_GROUP] * 2, weight_dtype="int4"
        )
    return FusedMoEQuantConfig.make(weight_dtype="int4")


def _config_of_gemms(layer: Any, projections: list[Projection]) -> Any:
    route_facade()
    codes = importlib.import_module("humming.dtypes").uint4
    return sys.modules[make_humming_moe_kernel.__module__].make_humming_moe_quant_config(
        quant_dtype=None,
        weight_dtype="int4",
        gemm1_alpha=layer.swiglu_alpha,
        gemm1_beta=layer.swiglu_beta,
        gemm1_clamp_limit=layer.swiglu_limit,
        humming_configs={p.prefix: LayerConfig(p.n, p.k, p.experts, 32, codes) for p in projections},
    )


@functools.cache
def route_facade() -> None:
    facade = importlib.import_module("vllm.utils.humming")
    for name, module in _FACADE.items():
        if name in dir(facade):
            setattr(facade, name, _routed(getattr(module, name), getattr(facade, name)))


def _routed(ours: Callable[..., Any], theirs: Callable[..., Any]) -> Callable[..., Any]:
    def routed(*arguments: Any, **keywords: Any) -> Any:
        config = arguments[0] if arguments else keywords.get("layer_config", keywords.get("config"))
        return (ours if isinstance(config, LayerConfig) else theirs)(*arguments, **keywords)

    return routed
