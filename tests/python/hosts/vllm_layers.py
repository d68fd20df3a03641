"""Builds and loads vLLM's own MoE layer, as a model does."""

import functools
import importlib
from types import SimpleNamespace

import pytest
import torch

from chord_kernels import _launch
from hosts import vllm_network
from hosts.checkpoint import PREFIX, TOP_K, Checkpoint, quantization_config
from hosts.environment import DEVICE, REAL_HUMMING

MOST_TOKENS = 64
checkpoint_of = functools.cache(Checkpoint)
only_stand_in = pytest.mark.skipif(REAL_HUMMING, reason="for the stand-in")
only_real = pytest.mark.skipif(not REAL_HUMMING, reason="for the real Humming")


def config_class(name):
    """get_quantization_config() imports every method, and so more than the tests install."""
    from vllm.model_executor.layers.quantization import (
        auto_awq,
        auto_gptq,
        humming,
        modelopt,
        moe_wna16,
        mxfp4,
    )
    from vllm.model_executor.layers.quantization.compressed_tensors import compressed_tensors
    from vllm.model_executor.layers.quantization.inc import INCConfig

    if name == "w4afp8":
        return importlib.import_module("vllm.model_executor.layers.quantization.w4afp8").W4AFP8Config
    return {
        "compressed-tensors": compressed_tensors.CompressedTensorsConfig,
        "auto-round": INCConfig,
        "awq": auto_awq.AutoAWQConfig,
        "gptq": auto_gptq.AutoGPTQConfig,
        "humming": humming.HummingConfig,
        "modelopt": modelopt.ModelOptNvFp4Config,
        "mxfp4": mxfp4.Mxfp4Config,
        "gpt_oss_mxfp4": mxfp4.GptOssMxfp4Config,
        "moe_wna16": moe_wna16.MoeWNA16Config,
    }[name]


def create_layer(model=None, config=None, quantization=None, parallel=(), moe=(), kind=None, **options):
    """`quantization` is the flag, or a config's class, and `kind` is the layer's class.

    `parallel` and `moe` change the fields of vLLM's two configs.
    """
    from vllm.model_executor.layers.fused_moe import RoutedExperts
    from vllm.model_executor.layers.fused_moe import config as configs
    from vllm.model_executor.layers.fused_moe.activation import MoEActivation
    from vllm.model_executor.layers.fused_moe.expert_map_manager import ExpertMapManager

    model, config = model or checkpoint_of(DEVICE), config or quantization_config()
    parallel = configs.FusedMoEParallelConfig(**{
        "tp_size": 1, "tp_rank": 0, "pcp_size": 1, "pcp_rank": 0, "dp_size": 1, "dp_rank": 0, "sp_size": 1,
        "ep_size": model.ranks, "ep_rank": model.rank, "use_ep": model.ranks > 1, "enable_eplb": False,
        "all2all_backend": "allgather_reducescatter", **dict(parallel),
    })  # fmt: skip
    vllm_network.join(model.rank, model.ranks, parallel.dp_size, parallel.all2all_backend)
    moe = {
        "num_experts": model.experts, "num_logical_experts": model.experts, "num_local_experts": model.local,
        "experts_per_token": TOP_K, "hidden_dim": model.hidden, "intermediate_size": model.width,
        "activation": "silu", "routing_method": configs.RoutingMethodType.DeepSeekV3,
        "moe_parallel_config": parallel, "in_dtype": getattr(model, "dtype", torch.bfloat16),
        "device": DEVICE, "max_num_tokens": MOST_TOKENS, **dict(moe),
    }  # fmt: skip
    moe = configs.FusedMoEConfig(**moe | {"activation": MoEActivation(moe["activation"])})
    quantization = quantization or config["quant_method"]
    quant_config = (
        config_class(quantization) if isinstance(quantization, str) else quantization
    ).from_config(config)
    with torch.device(DEVICE):
        expert_map = ExpertMapManager(MOST_TOKENS, TOP_K, model.experts, 0, None, parallel, "linear", False)
        return (kind or RoutedExperts)(PREFIX, moe.in_dtype, moe, quant_config, expert_map, **options)


def all_to_all(backend):
    return {"dp_size": 2, "all2all_backend": backend}


def fill(layer, tensors):
    for name, shard, expert, tensor in tensors:
        parameter = getattr(layer, name)
        parameter.weight_loader(parameter, tensor, f"{PREFIX}.{name}", shard, expert, return_success=True)


def load_layer(checkpoint=None, **options):
    checkpoint = checkpoint or checkpoint_of(DEVICE)
    layer = create_layer(checkpoint, **options)
    fill(layer, checkpoint.tensors())
    layer.quant_method.process_weights_after_loading(layer)
    return layer


def forward(layer, x, weights, ids):
    """As vLLM's runner calls it, with padded rows and the ids in the all-to-all's type."""
    from vllm.forward_context import DPMetadata, get_forward_context, override_forward_context

    moe, context = layer.moe_config, get_forward_context()
    if moe.dp_size > 1 and context.dp_metadata is None:
        sizes = [len(x)] + [0] * (moe.dp_size - 1)
        context = SimpleNamespace(dp_metadata=DPMetadata(torch.tensor(sizes), sizes))
    padded = (
        x if moe.hidden_dim == x.shape[1] else torch.nn.functional.pad(x, (0, moe.hidden_dim - x.shape[1]))
    )
    ids = ids.to(layer.quant_method.topk_indices_dtype or ids.dtype)
    with override_forward_context(context):
        return layer.forward_modular(padded, weights, ids, None, None)[:, : x.shape[1]]


def check(layer, checkpoint=None, sizes=(1, 7, MOST_TOKENS)):
    checkpoint = checkpoint or checkpoint_of(DEVICE)
    for tokens in sizes:
        batch = checkpoint.batch(tokens)
        checkpoint.check(forward(layer, *batch), *batch)


def captured(call):
    """Gives a function that replays the call. Without a GPU, it repeats it."""
    if DEVICE == "cpu":
        return call
    call()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = call()
    return lambda: (graph.replay(), result)[1]


def spy(monkeypatch, name):
    launch, calls = getattr(_launch, name), []
    monkeypatch.setattr(_launch, name, lambda *arguments: calls.append(arguments) or launch(*arguments))
    return calls


def held_bytes(layer):
    storages = (parameter.untyped_storage() for parameter in layer.parameters())
    return sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())
