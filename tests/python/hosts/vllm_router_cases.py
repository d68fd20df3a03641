"""Which of vLLM's routers chord stands in for, under vLLM's own runner."""

import importlib
from types import SimpleNamespace
from unittest.mock import create_autospec

import pytest
import torch

import reference
from hosts.checkpoint import PREFIX, TOP_K
from hosts.environment import DEVICE
from hosts.fp4_checkpoint import Fp4Checkpoint
from hosts.vllm_layers import all_to_all, checkpoint_of, load_layer, spy

TOKENS = 9
KIMI = {"use_grouped_topk": True, "num_expert_group": 1, "topk_group": 1, "scoring_func": "sigmoid"}
BIASED = {"e_score_correction_bias": torch.float32, "routed_scaling_factor": 2.5}
SIGMOID = {"scoring_func": "sigmoid"}


class Shared(torch.nn.Module):
    def forward(self, x):
        return 2 * x


def runner_of(layer, rule, shared=None):
    from vllm.config import VllmConfig, set_current_vllm_config
    from vllm.model_executor.layers.fused_moe.router.router_factory import create_fused_moe_router
    from vllm.model_executor.layers.fused_moe.runner.moe_runner import MoERunner

    experts = layer.moe_config.num_experts
    if dtype := rule.get("e_score_correction_bias"):
        rule = rule | {"e_score_correction_bias": torch.rand(experts, dtype=dtype, device=DEVICE) / 10}
    router = create_fused_moe_router(TOP_K, experts, **rule)
    with set_current_vllm_config(VllmConfig()):
        return MoERunner(PREFIX, layer.moe_config, router, layer, shared_experts=shared)


def forward(runner, x, logits, padding=None):
    from vllm.forward_context import override_forward_context

    with override_forward_context(SimpleNamespace(dp_metadata=None, is_padding=padding)):
        if runner.shared_experts is None:
            return runner._forward_impl(x, logits, None)
        shared, routed = runner._forward_impl(x, logits, x)
    assert torch.equal(shared, 2 * x)
    return routed


@pytest.fixture(autouse=True)
def shared_stream(monkeypatch):
    monkeypatch.setenv("VLLM_DISABLE_SHARED_EXPERTS_STREAM", str(int(DEVICE == "cpu")))


@pytest.mark.parametrize(
    "rule",
    [KIMI | BIASED, {}, {"renormalize": False}, SIGMOID, BIASED, SIGMOID | BIASED],
    ids=["kimi", "softmax", "not normalised", "sigmoid", "biased softmax", "biased sigmoid"],
)
@pytest.mark.parametrize(("tokens", "launch"), [(TOKENS, "moe_from_logits"), (4, "block_in_one_launch")])
def test_chord_routes(tokens, launch, rule, monkeypatch):
    checkpoint = checkpoint_of(DEVICE)
    runner, calls = runner_of(load_layer(), rule, Shared() if tokens > 8 else None), spy(monkeypatch, launch)
    x, logits = checkpoint.batch(tokens)[0], torch.randn(tokens, checkpoint.experts, device=DEVICE)
    padding = torch.arange(tokens + 3, device=DEVICE) >= tokens - 2
    ids, weights = reference.route(
        logits,
        TOP_K,
        getattr(runner.router, "e_score_correction_bias", None),
        rule.get("routed_scaling_factor", 1),
        "scoring_func" not in rule,
        rule.get("renormalize", True),
        padding[:tokens],
    )
    checkpoint.check(forward(runner, x, logits, padding), x, weights, ids)
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("experts", "tokens", "is_chords"), [(128, 1, True), (256, 8, False), (256, 9, True)]
)
def test_the_faster_router_runs_where_one_launch_cannot(experts, tokens, is_chords, monkeypatch):
    checkpoint = checkpoint_of(DEVICE, shape=(experts, 256, 128))
    runner, calls = runner_of(load_layer(checkpoint), {}, Shared()), spy(monkeypatch, "moe_from_logits")
    x, logits = checkpoint.batch(tokens)[0], torch.randn(tokens, experts, device=DEVICE)
    logits[0, checkpoint.rank * checkpoint.local] = 5  # never a batch with nothing to do
    ids, weights = reference.route(logits, TOP_K, softmax=True)
    checkpoint.check(forward(runner, x, logits), x, weights, ids)
    assert len(calls) == is_chords


@pytest.mark.usefixtures("fp4_engine")
def test_chord_routes_for_another_format_and_activation(monkeypatch):
    checkpoint = Fp4Checkpoint("mxfp4", DEVICE, (0, 0.5))
    runner = runner_of(load_layer(checkpoint, config=checkpoint.config, swiglu_limit=0.5), SIGMOID)
    calls = spy(monkeypatch, "moe_from_logits")
    x, logits = checkpoint.batch(TOKENS)[0], torch.randn(TOKENS, checkpoint.experts, device=DEVICE)
    ids, weights = reference.route(logits, TOP_K)
    checkpoint.check(forward(runner, x, logits), x, weights, ids)
    assert len(calls) == 1


@pytest.mark.parametrize(
    "case",
    [
        pytest.param({"rule": KIMI | BIASED | {"num_expert_group": 8, "topk_group": 4}}, id="groups"),
        pytest.param({"rule": KIMI | {"routed_scaling_factor": 2.5}}, id="scores in the logits' type"),
        pytest.param({"rule": KIMI | {"e_score_correction_bias": torch.bfloat16}}, id="BF16 bias"),
        pytest.param({"rule": BIASED | {"scoring_func": "sqrtsoftplus"}}, id="other scores"),
        pytest.param({"rule": BIASED | {"hash_indices_table": torch.zeros(1)}}, id="hashed"),
        pytest.param({"rule": BIASED | {"bias_vl": torch.zeros(1)}}, id="image bias"),
        pytest.param({"rule": {"custom_routing_function": print}}, id="custom"),
        pytest.param({"rule": KIMI | BIASED | {"eplb_state": object()}}, id="EPLB"),
        pytest.param({"capture": print}, id="routing capture"),
        pytest.param({"dtype": torch.float16, "shared": Shared()}, id="FP16 logits"),
        pytest.param(
            {"variables": {"VLLM_MOE_ROUTING_SIMULATION_STRATEGY": "uniform_random"}}, id="simulated"
        ),
        pytest.param({"parallel": all_to_all("deepep_v2")}, id="all-to-all"),
    ],
)
@pytest.mark.parametrize("tokens", [4, TOKENS])
def test_vllm_routes(tokens, case, monkeypatch):
    for name, value in case.get("variables", {}).items():
        monkeypatch.setenv(name, value)
    checkpoint, layer = checkpoint_of(DEVICE), load_layer(parallel=case.get("parallel", ()))
    runner = runner_of(layer, case.get("rule", KIMI | BIASED), case.get("shared"))
    runner.router.set_capture_fn(case.get("capture"))
    x, weights, ids = checkpoint.batch(tokens)
    select = create_autospec(runner.router.select_experts, return_value=(weights, ids))
    monkeypatch.setattr(runner.router, "select_experts", select)
    logits = torch.zeros(tokens, checkpoint.experts, dtype=case.get("dtype"), device=DEVICE)
    checkpoint.check(forward(runner, x, logits), x, weights, ids)


@pytest.mark.parametrize(
    ("part", "hooked", "words"),
    [
        ("router", "_apply_quant_method", "the choice of experts"),
        ("block", "_forward_impl", "the shared expert"),
    ],
)
def test_a_new_parameter_leaves_that_part_to_vllm(part, hooked, words, monkeypatch, log):
    from chord_kernels.serving import plugins

    module = importlib.import_module(f"chord_kernels.serving.for_vllm.{part}")
    for name in ("_apply_quant_method", "_forward_impl"):  # restored after the test
        monkeypatch.setattr(module.MoERunner, name, getattr(module.MoERunner, name))
    monkeypatch.setitem(module._SIGNATURES, module.rule.FusedTopKRouter.__init__, "self top_k")
    before = getattr(module.MoERunner, hooked)
    plugins.install_routing()
    assert getattr(module.MoERunner, hooked) is before
    (line,) = log()
    assert f"{words} to vLLM" in line
