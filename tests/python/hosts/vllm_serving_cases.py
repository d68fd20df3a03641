"""vLLM's own layer on chord, against PyTorch."""

import os
from types import SimpleNamespace

import pytest
import torch

import reference
from hosts.checkpoint import Checkpoint, gptq_config, quantization_config
from hosts.environment import DEVICE
from hosts.vllm_layers import (
    MOST_TOKENS,
    all_to_all,
    captured,
    check,
    checkpoint_of,
    create_layer,
    fill,
    forward,
    held_bytes,
    load_layer,
    only_real,
    spy,
)
from installed import skip_unless_served

CLASSES = {"fused": "ChordFusedExperts", "masked": "ChordMaskedExperts"}


def load_in(layout, **options):
    return load_layer(**options, parallel=all_to_all("deepep_low_latency") if layout == "masked" else ())


@pytest.mark.parametrize("layout", CLASSES)
def test_each_layout_takes_22_routes_for_a_token(layout):
    checkpoint = Checkpoint(DEVICE, shape=(64, 256, 128), ranks=2)
    layer = load_in(layout, checkpoint=checkpoint, moe={"experts_per_token": 22})
    assert type(layer.quant_method.moe_kernel.fused_experts).__name__ == CLASSES[layout]
    batch = checkpoint.batch(19, top_k=22)
    checkpoint.check(forward(layer, *batch), *batch)


@pytest.mark.parametrize("quantization", [None, "humming"])
@pytest.mark.parametrize("layout", CLASSES)
def test_each_layout_matches_pytorch(layout, quantization, log):
    layer = load_in(layout, quantization=quantization)
    assert type(layer.quant_method.moe_kernel.fused_experts).__name__ == CLASSES[layout]
    assert held_bytes(layer) <= 1.01 * (layer.w13_weight_packed.numel() + layer.w2_weight_packed.numel())
    (line,) = log()
    assert f"is serving {layout} MoE layers" in line
    assert DEVICE == "cpu" or os.environ.get("CHORD_TABLES", "the built-in table") in line
    check(layer)


@pytest.mark.parametrize(
    ("quantization", "width", "loader"),
    [
        (None, 256, "AutoGPTQMoEMethod"),
        ("moe_wna16", 256, "MoeWNA16Method"),
        pytest.param("humming", 256, "HummingMoEMethod", marks=only_real),
    ],
)
def test_gptq_matches_pytorch(quantization, width, loader, wna16_rank):
    checkpoint = Checkpoint(DEVICE, shape=(32, 256, width), group=128)
    layer = create_layer(checkpoint, gptq_config(), quantization)
    assert type(layer.quant_method.loader).__name__ == loader
    fill(layer, checkpoint.gptq_tensors())
    layer.quant_method.process_weights_after_loading(layer)
    check(layer, checkpoint)


@pytest.mark.parametrize(
    ("activation", "options"),
    [
        ((0, 0.5), {"swiglu_limit": 0.5}),
        ((2,), {"moe": {"activation": "gelu_tanh"}}),
    ],
)
def test_int4_with_another_activation_is_fused(activation, options):
    skip_unless_served(group_size=128, bias=True)
    model = Checkpoint(DEVICE, shape=(32, 256, 128), group=128)
    layer = load_layer(model, config=quantization_config(group_size=128), **options)
    assert layer.quant_method.layout == "layer"
    x, weights, ids = model.batch(19)
    want = reference.general_moe(x, model.w13, model.w2, model.local_ids(ids), weights, activation)
    reference.assert_close(forward(layer, x, weights, ids), want, 2**-5)


def test_a_hook_after_the_second_gemm_is_never_ignored():
    experts = load_layer().quant_method.moe_kernel.fused_experts
    with pytest.raises(ValueError, match=r"post_gemm2_hook.*CHORD_DISABLE=1"):
        experts.post_gemm2_hook = print


def test_after_an_all_to_all_the_row_estimate_counts_every_ranks_tokens(monkeypatch):
    from vllm.forward_context import override_forward_context

    layer, calls = load_layer(parallel=all_to_all("deepep_v2")), spy(monkeypatch, "moe")
    ranks = SimpleNamespace(num_tokens_across_dp_cpu=torch.tensor([30, 10]))
    with override_forward_context(SimpleNamespace(dp_metadata=ranks)):
        check(layer, sizes=[MOST_TOKENS])
    assert calls[0][-4] == 40  # of 8 routes each, an eighth is local


@pytest.mark.parametrize(("layout", "launch", "count"), [("masked", "masked", 2), ("fused", "moe", 1)])
def test_vllm_batch_invariant_reaches_the_launch(layout, launch, count, monkeypatch):
    layer, calls = load_in(layout), spy(monkeypatch, launch)
    monkeypatch.setenv("VLLM_BATCH_INVARIANT", "1")
    check(layer, sizes=[7])
    assert [call[-3] for call in calls] == [True] * count


@pytest.mark.gpu
@pytest.mark.parametrize("tokens", [4, MOST_TOKENS])
def test_graph_replay_follows_new_routing(tokens):
    checkpoint, layer = checkpoint_of(DEVICE), load_layer()
    batch, later = checkpoint.batch(tokens), checkpoint.batch(tokens)
    replay = captured(lambda: forward(layer, *batch))
    for buffer, value in zip(batch, later, strict=True):
        buffer.copy_(value)
    checkpoint.check(replay(), *later)


@pytest.mark.gpu
def test_graph_replay_of_the_masked_experts_follows_new_counts(monkeypatch):
    """The network's stand-in reads counts on the host, so only the experts are captured."""
    layer = load_in("masked")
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
    check(layer, sizes=[MOST_TOKENS] * 2)
