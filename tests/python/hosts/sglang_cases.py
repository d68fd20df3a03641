"""SGLang's own Humming method and runner on chord. test_hosts.py runs this file in a process of its own.

PyTorch replaces its compiled helpers: moe_align_block_size, moe_permute, moe_unpermute, moe_fused_mul_sum
and silu_and_mul. The layer is a bare module, and its parameters are filled directly.
"""

import functools
from unittest import mock

import pytest
import torch

import reference
from chord_kernels.serving import loading
from hosts import environment, vllm_ops
from hosts.checkpoint import PREFIX, Checkpoint, quantization_config
from hosts.environment import DEVICE


def moe_permute(inputs, topk_ids, num_experts):
    _, order, offsets = reference.sort_routes(topk_ids, num_experts)
    return inputs[order // topk_ids.shape[1]], order.argsort(), offsets


def moe_fused_mul_sum(inputs, topk_weights, topk_ids, outputs, **_):
    vllm_ops.moe_fused_mul_sum(inputs, topk_weights, topk_ids, None, outputs)


def moe_unpermute(inputs, src2dst, topk_ids, **others):
    moe_fused_mul_sum(inputs[src2dst].view(*topk_ids.shape, -1), topk_ids=topk_ids, **others)


@pytest.fixture(scope="module")
def runners():
    environment.install()
    with mock.patch("torch.cuda.is_available", return_value=False):  # or it imports its compiled libraries
        import sglang.srt.layers.quantization.humming  # noqa: F401
        from sglang.srt.layers.moe import fused_moe_triton
        from sglang.srt.layers.moe.moe_runner import humming as runners
        from sglang.srt.plugins import load_plugins

        load_plugins()
    for helper in (moe_permute, moe_unpermute, moe_fused_mul_sum):
        setattr(runners, helper.__name__, helper)
    fused_moe_triton.moe_align_block_size = lambda topk_ids, block_size, num_experts, **_: reference.align(
        topk_ids, num_experts, block_size
    )
    runners.HummingRunnerCore.apply_activation = lambda self, inputs, outputs: outputs.copy_(
        reference.silu_mul(inputs)
    )
    return runners


@functools.cache
def loaded():
    from sglang.srt.layers.quantization.humming import HummingConfig, HummingMoEMethod

    checkpoint, layer = Checkpoint(DEVICE), torch.nn.Module()
    config = HummingConfig.from_config(quantization_config())
    method = HummingMoEMethod(config.get_quant_config_for_layer(PREFIX, "moe"))
    layer.hidden_size, layer.intermediate_size_per_partition = checkpoint.hidden, checkpoint.width
    layer.params_dtype, layer.moe_ep_size = torch.bfloat16, checkpoint.ranks
    with torch.device(DEVICE):
        method.create_weights(layer, checkpoint.local, checkpoint.hidden, checkpoint.width, torch.bfloat16)
    for sublayer, (words, scale) in (("w13", checkpoint.w13), ("w2", checkpoint.w2)):
        getattr(layer, f"{sublayer}_weight_packed").copy_(words)
        getattr(layer, f"{sublayer}_weight_scale").copy_(scale)
    method.process_weights_after_loading(layer)
    return checkpoint, layer


@pytest.mark.parametrize("gemm_type", loading.LAYOUTS)
def test_each_gemm_type_matches_pytorch(gemm_type, runners):
    checkpoint, layer = loaded()
    assert all(isinstance(config, loading.LayerConfig) for config in layer.humming_metas.values())
    runner = runners.HummingRunnerCore(
        runners.MoeRunnerConfig(num_experts=checkpoint.experts, num_local_experts=checkpoint.local)
    )
    runner.layer = layer
    x, weights, ids = checkpoint.batch(40)
    local = checkpoint.local_ids(ids)
    if gemm_type == "indexed":
        out = runner._run_indexed_gemm(x, weights, local)
    elif gemm_type == "grouped_contiguous":
        out = runner._run_grouped_contiguous_gemm(x, weights, local)
    else:
        keys, order, offsets = reference.sort_routes(local, checkpoint.local)
        routes = order[: offsets[-1]]
        rows = (keys * len(x) + torch.arange(len(keys), device=DEVICE) - offsets[keys])[: len(routes)]
        dispatched = x.new_zeros(checkpoint.local * len(x), checkpoint.hidden)
        dispatched[rows] = x[routes // ids.shape[1]]
        down = runner._run_grouped_masked_gemm(
            dispatched, weights, local, expert_num_tokens=offsets.diff().int(), expected_m=2
        )
        by_route, out = x.new_zeros(ids.numel(), checkpoint.hidden), torch.empty_like(x)
        by_route[routes] = down.view(-1, checkpoint.hidden)[rows]
        moe_fused_mul_sum(by_route.view(*ids.shape, -1), weights, local, out)
    checkpoint.check(out, x, weights, ids)
