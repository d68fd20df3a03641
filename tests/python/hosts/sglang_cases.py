"""SGLang's own Humming method and runner on chord. test_hosts.py runs this file in a process of its own.

PyTorch replaces its compiled helpers: moe_align_block_size, moe_permute, moe_unpermute, moe_fused_mul_sum
and silu_and_mul. The layer is a bare module, and its parameters are filled directly.
"""

import functools
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

import reference
from chord_kernels import _launch
from chord_kernels.serving import loading
from hosts import vllm_ops
from hosts.checkpoint import PREFIX, TOP_K, Checkpoint, quantization_config
from hosts.environment import DEVICE, REAL_HUMMING


def moe_permute(inputs, topk_ids, num_experts):
    _, order, offsets = reference.sort_routes(topk_ids, num_experts)
    return inputs[order // topk_ids.shape[1]], order.argsort(), offsets


def moe_fused_mul_sum(inputs, topk_weights, topk_ids, outputs, **_):
    vllm_ops.moe_fused_mul_sum(inputs, topk_weights, topk_ids, None, outputs)


def moe_unpermute(inputs, src2dst, topk_ids, **others):
    moe_fused_mul_sum(inputs[src2dst].view(*topk_ids.shape, -1), topk_ids=topk_ids, **others)


@pytest.fixture(scope="module", autouse=True)
def runners():
    from sglang.srt.layers.moe import fused_moe_triton
    from sglang.srt.layers.moe.moe_runner import humming as runners

    for helper in (moe_permute, moe_unpermute, moe_fused_mul_sum):
        setattr(runners, helper.__name__, helper)
    fused_moe_triton.moe_align_block_size = lambda topk_ids, block_size, num_experts, **_: reference.align(
        topk_ids, num_experts, block_size
    )
    runners.HummingRunnerCore.apply_activation = lambda self, inputs, outputs: outputs.copy_(
        reference.silu_mul(inputs)
    )
    return runners


def load(checkpoint=None, config=None, shared_experts=0, **options):
    from sglang.srt.layers.moe.moe_runner.base import MoeRunnerConfig
    from sglang.srt.layers.quantization.humming import HummingConfig, HummingMoEMethod

    checkpoint, layer = checkpoint or Checkpoint(DEVICE, shape=(32, 256, 128)), torch.nn.Module()
    layer.quant_config = HummingConfig.from_config(config or quantization_config())
    method = HummingMoEMethod(layer.quant_config.get_quant_config_for_layer(PREFIX, "moe"))
    layer.hidden_size, layer.intermediate_size_per_partition = checkpoint.hidden, checkpoint.width
    layer.params_dtype, layer.moe_ep_size = torch.bfloat16, checkpoint.ranks
    layer.layer_name, layer.num_fused_shared_experts = PREFIX, shared_experts
    layer.moe_runner_config = MoeRunnerConfig(
        checkpoint.experts,
        checkpoint.local,
        checkpoint.hidden,
        checkpoint.width,
        **{"top_k": TOP_K} | options,
    )
    with torch.device(DEVICE):
        method.create_weights(layer, checkpoint.local, checkpoint.hidden, checkpoint.width, torch.bfloat16)
    for sublayer, (words, scale) in (("w13", checkpoint.w13), ("w2", checkpoint.w2)):
        getattr(layer, f"{sublayer}_weight_packed").copy_(words)
        getattr(layer, f"{sublayer}_weight_scale").copy_(scale)
    method.process_weights_after_loading(layer)
    return checkpoint, layer


@functools.cache
def loaded():
    return load(Checkpoint(DEVICE))


def runner_of(layer, runners):
    runner = runners.HummingRunnerCore(layer.moe_runner_config)
    runner.layer = layer
    return runner


@pytest.mark.parametrize("gemm_type", loading.LAYOUTS)
def test_each_gemm_type_matches_pytorch(gemm_type, runners):
    checkpoint, layer = loaded()
    assert all(isinstance(config, loading.LayerConfig) for config in layer.humming_metas.values())
    runner = runner_of(layer, runners)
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


def launches(runners, monkeypatch, checkpoint, layer, x, weights, ids):
    """The arguments of the indexed GEMMs of one checked call."""
    launch, calls = _launch.indexed, []
    monkeypatch.setattr(_launch, "indexed", lambda *arguments: (calls.append(arguments), launch(*arguments)))
    out = runner_of(layer, runners)._run_indexed_gemm(x, weights, checkpoint.local_ids(ids))
    checkpoint.check(out, x, weights, ids)
    return calls


@pytest.mark.parametrize("deterministic", [False, True])
def test_deterministic_inference_is_batch_invariant(deterministic, runners, monkeypatch):
    from sglang.srt.batch_invariant_ops import batch_invariant_ops

    monkeypatch.setattr(batch_invariant_ops, "_batch_invariant_MODE", deterministic)  # as the flag sets it
    checkpoint, layer = load()
    calls = launches(runners, monkeypatch, checkpoint, layer, *checkpoint.batch(7))
    assert [call[-3] for call in calls] == [deterministic] * 2


@pytest.fixture
def deepep(monkeypatch):
    """Gives SGLang's settings, with DeepEP as the all-to-all."""
    from sglang.srt.layers.moe import utils
    from sglang.srt.layers.quantization import humming_utils

    settings = SimpleNamespace(deepep_dispatcher_output_dtype="auto")
    monkeypatch.setattr(utils.get_flags().moe, "a2a_backend", utils.MoeA2ABackend.DEEPEP)
    monkeypatch.setattr(humming_utils, "get_exec", lambda: SimpleNamespace(moe=settings))
    return settings


@pytest.mark.parametrize("ranks", [8, 32])
@pytest.mark.parametrize("all_to_all", [False, True])
def test_the_row_estimate_is_true(ranks, all_to_all, runners, monkeypatch, request):
    if all_to_all:
        request.getfixturevalue("deepep").deepep_dispatcher_output_dtype = "bf16"
    torch.manual_seed(0)
    checkpoint, layer = load(Checkpoint(DEVICE, shape=(384, 256, 128), ranks=ranks))
    batch = checkpoint.batch(2000)
    is_local = checkpoint.local_ids(batch[2]) >= 0
    if all_to_all:
        batch = [tensor[is_local.any(1)] for tensor in batch]
    for call in launches(runners, monkeypatch, checkpoint, layer, *batch):
        assert call[-4] == pytest.approx(is_local.sum().item(), rel=0.15)


@pytest.mark.usefixtures("deepep")
def test_deepeps_default_fp8_is_refused_with_the_flag_to_pass():
    with pytest.raises(ValueError, match="--deepep-dispatcher-output-dtype=bf16"):
        load()


def test_the_runner_that_sglang_picks_on_blackwell_is_refused_with_the_flag_to_pass(monkeypatch):
    from sglang.srt.layers.moe import utils
    from sglang.srt.layers.quantization.humming import HummingMoEMethod

    monkeypatch.setattr(utils.get_flags().moe, "runner_backend", utils.MoeRunnerBackend.FLASHINFER_TRTLLM)
    with pytest.raises(ValueError, match="Pass --moe-runner-backend humming"):
        HummingMoEMethod.create_moe_runner(None, None, None)


@pytest.mark.parametrize("option", ["gemm1_alpha", "gemm1_clamp_limit"])
def test_an_activation_that_the_runner_ignores_is_refused_with_the_flag_to_drop(option):
    with pytest.raises(ValueError, match=f"sets {option}.*Leave out --quantization humming"):
        load(**{option: 1.702})


def test_an_unquantised_shared_expert_among_the_routed_ones_is_refused_with_the_flag_to_pass():
    with pytest.raises(ValueError, match="Pass --disable-shared-experts-fusion"):
        load(shared_experts=1)
    _, layer = load(config=quantization_config() | {"ignore": ["lm_head"]}, shared_experts=1)
    assert isinstance(layer.humming_metas["w2"], loading.LayerConfig)


def test_a_top_k_over_the_limit_is_decided_at_load(monkeypatch):
    class ReachedHumming(Exception):
        pass

    if REAL_HUMMING:
        monkeypatch.setattr("humming.layer.prepare_layer_config", mock.Mock(side_effect=ReachedHumming))
    with pytest.raises(ReachedHumming) if REAL_HUMMING else pytest.raises(ValueError, match="top_k is 33"):
        load(top_k=33)


@pytest.mark.gpu
def test_weights_that_never_use_code_0_survive_hummings_recoding(runners, monkeypatch):
    checkpoint, layer = load(Checkpoint(DEVICE, least_code=1))
    assert launches(runners, monkeypatch, checkpoint, layer, *checkpoint.batch(7))
