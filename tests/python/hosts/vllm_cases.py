"""vLLM's own code on chord. test_hosts.py runs this file in a process of its own."""

import contextlib
import functools
import logging
import os
from importlib import metadata
from types import SimpleNamespace

import pytest
import torch

from chord_kernels import _native
from chord_kernels.serving import loading, report
from hosts import environment, vllm_ops
from hosts.checkpoint import PREFIX, TOP_K, Checkpoint, quantization_config
from hosts.environment import DEVICE, REAL_HUMMING

CLASSES = {
    "indexed": "HummingIndexedExperts",
    "grouped_contiguous": "HummingGroupedExperts",
    "grouped_masked": "BatchedHummingGroupedExperts",
}
MOST_TOKENS = 64
checkpoint_of = functools.cache(Checkpoint)
only_stand_in = pytest.mark.skipif(REAL_HUMMING, reason="for the stand-in")
only_real = pytest.mark.skipif(not REAL_HUMMING, reason="for the real Humming")


@pytest.fixture(scope="module", autouse=True)
def vllm():
    environment.install()
    vllm_ops.install(DEVICE)
    from vllm.forward_context import override_forward_context
    from vllm.plugins import load_general_plugins
    from vllm.v1.worker.workspace import init_workspace_manager

    load_general_plugins()
    init_workspace_manager(torch.device(DEVICE))
    with override_forward_context(SimpleNamespace(dp_metadata=None)):
        yield


@pytest.fixture
def log(caplog, monkeypatch):
    report._say_once.cache_clear()
    logger = logging.getLogger("vllm.chord")
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    monkeypatch.setattr(logger, "propagate", False)
    caplog.set_level(logging.INFO, logger.name)
    return caplog


def registered(name):
    """get_quantization_config() imports every method, and so more than the tests install."""
    from vllm.model_executor.layers import quantization

    assert name in quantization.QUANTIZATION_METHODS
    return quantization._CUSTOMIZED_METHOD_TO_QUANT_CONFIG[name]


def create_layer(
    checkpoint, config, tp=1, dtype=torch.bfloat16, masked=False, quantization="humming", **options
):
    from vllm.model_executor.layers.fused_moe import RoutedExperts
    from vllm.model_executor.layers.fused_moe import config as configs
    from vllm.model_executor.layers.fused_moe.activation import MoEActivation
    from vllm.model_executor.layers.fused_moe.expert_map_manager import ExpertMapManager
    from vllm.model_executor.layers.quantization import humming

    parallel = configs.FusedMoEParallelConfig(
        tp_size=tp, tp_rank=0, pcp_size=1, pcp_rank=0, dp_size=2 if masked else 1, dp_rank=0, sp_size=1,
        ep_size=checkpoint.ranks, ep_rank=checkpoint.rank, use_ep=True, enable_eplb=False,
        all2all_backend="deepep_low_latency" if masked else "allgather_reducescatter",
    )  # fmt: skip
    moe = configs.FusedMoEConfig(
        num_experts=checkpoint.experts, num_logical_experts=checkpoint.experts,
        num_local_experts=checkpoint.local, experts_per_token=TOP_K,
        hidden_dim=checkpoint.hidden, intermediate_size=checkpoint.width,
        activation=MoEActivation.SILU, routing_method=configs.RoutingMethodType.DeepSeekV3,
        moe_parallel_config=parallel, in_dtype=dtype, device=DEVICE, max_num_tokens=MOST_TOKENS,
    )  # fmt: skip
    with torch.device(DEVICE):
        expert_map = ExpertMapManager(
            MOST_TOKENS, TOP_K, checkpoint.experts, 0, None, parallel, "linear", False
        )
        config_class = humming.HummingConfig if quantization == "humming" else registered(quantization)
        return RoutedExperts(PREFIX, dtype, moe, config_class.from_config(config), expert_map, **options)


def single_gpu_dispatch(checkpoint):
    """vLLM's reference dispatch, brought to DeepEP's contract."""
    from vllm.model_executor.layers.fused_moe.prepare_finalize.batched import BatchedPrepareAndFinalize

    class Dispatch(BatchedPrepareAndFinalize):
        def prepare(self, *arguments, defer_input_quant):
            x, scale, counts, *others = super().prepare(*arguments)
            counts.expert_num_tokens = counts.expert_num_tokens[: checkpoint.local]
            return torch.nn.functional.pad(x, (0, 0, 0, MOST_TOKENS - x.shape[1])), scale, counts, *others

    return Dispatch(MOST_TOKENS, checkpoint.local, 1, checkpoint.rank)


def load_layer(monkeypatch, checkpoint, gemm_type="indexed", **options):
    from vllm.model_executor.layers.fused_moe import all2all_utils
    from vllm.model_executor.layers.quantization import humming

    monkeypatch.setenv("VLLM_HUMMING_MOE_GEMM_TYPE", gemm_type)
    if masked := gemm_type == "grouped_masked":
        if metadata.version("vllm").startswith("0.29."):
            pytest.skip("vLLM 0.29 never selects its masked class")
        monkeypatch.setattr(all2all_utils, "maybe_roundup_layer_hidden_size", lambda size, *_: size)
        dispatch = single_gpu_dispatch(checkpoint)
        monkeypatch.setitem(
            humming.make_humming_moe_kernel.__globals__, "maybe_make_prepare_finalize", lambda **_: dispatch
        )
    layer = create_layer(checkpoint, quantization_config(), masked=masked, **options)
    for name, shard, expert, tensor in checkpoint.tensors():
        parameter = getattr(layer, name)
        assert parameter.weight_loader(
            parameter, tensor, f"{PREFIX}.{name}", shard, expert, return_success=True
        )
    layer.quant_method.process_weights_after_loading(layer)
    return layer


def forward(layer, *batch):
    return layer.quant_method.apply(layer, *batch, None, None)


def replayed(call, buffers, values):
    """Captures a call on one batch, and replays it on another."""
    call()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = call()
    for buffer, value in zip(buffers, values, strict=True):
        buffer.copy_(value)
    graph.replay()
    return result


@pytest.mark.parametrize("gemm_type", CLASSES)
def test_each_expert_class_matches_pytorch(gemm_type, monkeypatch, log):
    checkpoint = checkpoint_of(DEVICE)
    layer = load_layer(monkeypatch, checkpoint, gemm_type)
    assert layer.quant_method.experts_cls.__name__ == CLASSES[gemm_type]
    assert all(
        isinstance(config, loading.LayerConfig) for config in layer.quant_method.humming_configs.values()
    )
    held = sum(p.untyped_storage().nbytes() for p in layer.parameters() if not p.is_meta)
    packed = layer.w13_weight.numel() + layer.w2_weight.numel()
    assert held <= 1.01 * packed
    (line,) = [record.getMessage() for record in log.records if record.name == "vllm.chord"]
    print(line)
    assert f"is serving {loading.LAYOUTS[gemm_type]} MoE layers" in line
    assert DEVICE == "cpu" or os.environ.get("CHORD_TABLES", "the built-in table") in line
    for tokens in (1, 7, MOST_TOKENS):
        batch = checkpoint.batch(tokens)
        checkpoint.check(forward(layer, *batch), *batch)


@pytest.mark.gpu
@pytest.mark.parametrize("gemm_type", ["indexed", "grouped_contiguous"])
def test_graph_replay_follows_new_routing(gemm_type, monkeypatch):
    checkpoint = checkpoint_of(DEVICE)
    layer = load_layer(monkeypatch, checkpoint, gemm_type)
    batch, later = checkpoint.batch(MOST_TOKENS), checkpoint.batch(MOST_TOKENS)
    checkpoint.check(replayed(lambda: forward(layer, *batch), batch, later), *later)


@pytest.mark.gpu
def test_graph_replay_of_the_masked_experts_follows_new_counts(monkeypatch):
    """The single-GPU dispatch reads counts on the host, so only the experts are captured."""
    checkpoint = checkpoint_of(DEVICE)
    layer = load_layer(monkeypatch, checkpoint, "grouped_masked")
    experts = layer.quant_method.moe_kernel.fused_experts
    eager, graph, held = experts.apply, torch.cuda.CUDAGraph(), {}

    def through_graph(**arguments):
        if not held:
            held.update(
                {k: v.clone() if k in ("output", "hidden_states") else v for k, v in arguments.items()}
            )
            with torch.cuda.graph(graph):
                eager(**held)
        held["hidden_states"].copy_(arguments["hidden_states"])
        held["expert_tokens_meta"].expert_num_tokens.copy_(arguments["expert_tokens_meta"].expert_num_tokens)
        graph.replay()
        arguments["output"].copy_(held["output"])

    monkeypatch.setattr(experts, "apply", through_graph)
    for _ in range(2):
        batch = checkpoint.batch(MOST_TOKENS)
        checkpoint.check(forward(layer, *batch), *batch)


@pytest.mark.gpu
def test_weights_that_never_use_code_0_survive_hummings_recoding(monkeypatch):
    checkpoint = Checkpoint(DEVICE, least_code=1)
    layer = load_layer(monkeypatch, checkpoint)
    assert isinstance(layer.quant_method.humming_configs["w13"], loading.LayerConfig)
    batch = checkpoint.batch(7)
    checkpoint.check(forward(layer, *batch), *batch)


def test_quantization_chord_serves_the_fused_layer(monkeypatch, log):
    config = registered("chord")
    assert config.override_quantization_method(quantization_config(), "chord") == "chord"
    assert config.override_quantization_method(quantization_config(), None) is None
    assert config.override_quantization_method(quantization_config(), "humming") is None

    checkpoint = checkpoint_of(DEVICE)
    layer = load_layer(monkeypatch, checkpoint, quantization="chord")
    assert "is serving fused MoE layers" in log.text
    held = sum(p.untyped_storage().nbytes() for p in layer.parameters() if not p.is_meta)
    assert held <= 1.01 * (layer.w13_weight.numel() + layer.w2_weight.numel())
    for tokens in (1, 7, MOST_TOKENS):
        x, weights, ids = checkpoint.batch(tokens)
        checkpoint.check(layer.forward_modular(x, weights, ids, None, None), x, weights, ids)


@pytest.mark.gpu
@pytest.mark.parametrize("tokens", [4, MOST_TOKENS])
def test_graph_replay_of_the_fused_layer_follows_new_routing(tokens, monkeypatch):
    checkpoint = checkpoint_of(DEVICE)
    layer = load_layer(monkeypatch, checkpoint, quantization="chord")
    batch, later = checkpoint.batch(tokens), checkpoint.batch(tokens)
    checkpoint.check(replayed(lambda: forward(layer, *batch), batch, later), *later)


def test_quantization_chord_leaves_all_to_all_to_the_gemms(monkeypatch, log):
    checkpoint = checkpoint_of(DEVICE)
    layer = load_layer(monkeypatch, checkpoint, "grouped_masked", quantization="chord")
    assert "it uses all-to-all" in log.text
    assert "is serving masked MoE layers" in log.text
    batch = checkpoint.batch(7)
    checkpoint.check(forward(layer, *batch), *batch)


def test_quantization_chord_does_not_fuse_a_clamped_activation(monkeypatch, log):
    load_layer(monkeypatch, checkpoint_of(DEVICE), quantization="chord", swiglu_limit=7.0)
    assert "its activation is not a plain SiLU(gate) * up" in log.text
    assert "is serving fused" not in log.text


@pytest.mark.parametrize(("quantization", "launches"), [("humming", ["indexed"] * 2), ("chord", ["moe"])])
def test_vllm_batch_invariant_reaches_the_launch(quantization, launches, monkeypatch):
    from chord_kernels import _launch

    monkeypatch.setenv("VLLM_BATCH_INVARIANT", "1")
    checkpoint = checkpoint_of(DEVICE)
    layer = load_layer(monkeypatch, checkpoint, quantization=quantization)
    launch, flags = getattr(_launch, launches[0]), []
    monkeypatch.setattr(_launch, launches[0], lambda *a: (flags.append(a[-2]), launch(*a)))
    forward(layer, *checkpoint.batch(7))
    assert flags == [True] * len(launches)


def test_fp16_accumulation_fails_at_load(monkeypatch):
    monkeypatch.setenv("VLLM_HUMMING_USE_F16_ACCUM", "1")
    with pytest.raises(ValueError, match="FP32 only"):
        load_layer(monkeypatch, checkpoint_of(DEVICE))


@only_stand_in
@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"symmetric": False}, "zero points"),
        ({"actorder": "group"}, "act-order 'group'"),
        ({"type": "float", "format": "mxfp4-pack-quantized"}, "4-bit float weights"),
        ({"group_size": 16}, "group_size 16"),
    ],
)
def test_an_unsupported_scheme_fails_at_load(changes, reason):
    with pytest.raises(ValueError, match=reason):
        create_layer(checkpoint_of(DEVICE), quantization_config(**changes))


def test_a_shard_that_splits_a_scale_group_fails_at_load():
    model = SimpleNamespace(experts=16, local=2, ranks=8, rank=0, hidden=256, width=1408)
    with pytest.raises(ValueError, match="K is 176, which splits a scale group of 32"):  # noqa: PT012
        layer = create_layer(model, quantization_config(), tp=8)
        for parameter in layer.parameters():
            parameter.zero_()
        layer.quant_method.process_weights_after_loading(layer)


class ReachedHumming(Exception):
    pass


@pytest.fixture
def humming_refuses(monkeypatch):
    """Humming's own transform raises ReachedHumming."""
    import humming.transform

    from chord_kernels.serving import plugins

    def reached(*arguments, **keywords):
        raise ReachedHumming

    monkeypatch.setattr(humming.transform, "prepare_layer_config", reached)
    plugins.register_vllm()


@only_real
@pytest.mark.usefixtures("humming_refuses")
@pytest.mark.parametrize(
    ("changes", "dtype", "reason"),
    [
        ({"symmetric": False}, torch.bfloat16, "zero points"),
        ({"num_bits": 8}, torch.bfloat16, "uint8, not INT4"),
        ({}, torch.float16, "not BF16"),
    ],
)
def test_other_schemes_go_to_humming(changes, dtype, reason, log):
    layer = create_layer(checkpoint_of(DEVICE), quantization_config(**changes), dtype=dtype)
    with pytest.raises(ReachedHumming):
        layer.quant_method.process_weights_after_loading(layer)
    assert reason in log.text


@only_real
@pytest.mark.usefixtures("humming_refuses")
@pytest.mark.parametrize("opts_in", [False, True])
def test_an_unmeasured_gpu_goes_to_humming_unless_the_user_opts_in(opts_in, monkeypatch, log):
    monkeypatch.setattr(_native, "describe_device", lambda: ("NVIDIA B200", "sm100", False))
    monkeypatch.setenv("CHORD_ALLOW_UNMEASURED", str(int(opts_in)))
    with contextlib.nullcontext() if opts_in else pytest.raises(ReachedHumming):
        load_layer(monkeypatch, checkpoint_of(DEVICE))
    assert ("is serving" if opts_in else "no table was measured on sm100") in log.text


@only_real
def test_chord_disable_leaves_vllm_as_it_is(monkeypatch):
    import vllm.utils.humming as facade

    from chord_kernels.serving import plugins

    monkeypatch.setattr(facade, "humming_forward", "untouched")
    monkeypatch.setenv("CHORD_DISABLE", "1")
    plugins.register_vllm()
    assert facade.humming_forward == "untouched"


@only_real
def test_torch_compile_traces_through_to_humming(monkeypatch):
    import humming.forward
    import vllm.utils.humming as facade

    from chord_kernels.serving import plugins

    monkeypatch.setattr(humming.forward, "humming_forward", lambda config, inputs: inputs + 1)
    plugins.register_vllm()
    facade.humming_forward("dense", inputs=torch.zeros(1))  # stands for the calls at load time
    compiled = torch.compile(
        lambda x: facade.humming_forward("dense", inputs=x), fullgraph=True, backend="eager"
    )
    assert compiled(torch.zeros(1)) == 1
