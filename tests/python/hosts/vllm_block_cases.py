"""Each family's own MoE block gives the same in one launch as in vLLM's runner, or stays with the runner."""

import pytest
import torch
import yaml

import reference
from hosts import families
from hosts.environment import DEVICE
from hosts.families import UNSCALED, Family
from hosts.vllm_family_cases import FAMILIES, OLD, in_a_step, loaded, one_stream  # noqa: F401
from hosts.vllm_layers import spy

BLOCKS = FAMILIES | {
    "Qwen3.5": Family(
        OLD + "qwen3_next.Qwen3NextSparseMoeBlock",
        "gptq",
        settings={"shared_expert_intermediate_size": 64},
        router=UNSCALED,
    )
}
IN_ONE_LAUNCH = {"Kimi K2", "gpt-oss", "Qwen3", "Qwen3.5", "GLM", "Nemotron 3"}


def with_shared_expert(family, engine):
    block = loaded(family, engine)[1]
    for name, parameter in block.named_parameters():
        if "shared" in name and parameter.dim() == 2:
            parameter.data.normal_(std=parameter.shape[1] ** -0.5)
    return block


def launches_of(block, engine, monkeypatch):
    """How often a few tokens ask for one launch. Their result must be what they get in a larger batch."""
    calls, step = spy(monkeypatch, "block_in_one_launch"), in_a_step(block, engine)
    x = families.rows_without_ties(9)
    with torch.no_grad(), torch.compiler.set_stance("force_eager"):
        wanted = step(x.clone())[:2]
        assert not calls
        reference.assert_rows_close(step(x[:2].clone()), wanted, 2**-6)
    return len(calls)


@pytest.mark.parametrize("name", BLOCKS)
def test_a_few_tokens_get_what_they_get_in_a_larger_batch(name, engine, log, monkeypatch):
    block = with_shared_expert(BLOCKS[name], engine)
    assert launches_of(block, engine, monkeypatch) == (name in IN_ONE_LAUNCH)
    assert "is serving" in log()[-1]


def test_a_batch_invariant_engine_takes_no_block(engine, monkeypatch):
    runner, calls = (
        with_shared_expert(BLOCKS["gpt-oss"], engine).experts,
        spy(monkeypatch, "block_in_one_launch"),
    )
    monkeypatch.setenv("VLLM_BATCH_INVARIANT", "1")
    x = families.rows_without_ties(2)
    in_a_step(lambda x: runner._forward_impl(x, x[:, : families.EXPERTS].contiguous(), None), engine)(x)
    assert not calls


def test_the_shared_expert_may_get_a_copy_of_the_rows_as_under_torch_compile(engine, monkeypatch):
    runner, calls = (
        with_shared_expert(BLOCKS["Kimi K2"], engine).experts,
        spy(monkeypatch, "block_in_one_launch"),
    )
    in_a_step(lambda x: runner._forward_impl(x, x.clone(), x.clone()), engine)(families.rows_without_ties(2))
    assert len(calls) == 1


def with_bias(module):
    module.bias = torch.nn.Parameter(torch.ones(len(module.weight), dtype=torch.bfloat16, device=DEVICE))


CHANGES = {
    "watched gate": lambda block: block.gate.register_forward_hook(lambda module, rows, logits: None),
    "watched expert": lambda block: block.shared_experts.register_forward_pre_hook(lambda module, rows: None),
    "biased gate": lambda block: with_bias(block.gate),
    "biased down": lambda block: with_bias(block.shared_experts.down_proj),
    "wrapped GEMM": lambda block: setattr(
        block.shared_experts, "gate_up_proj", torch.nn.Sequential(block.shared_experts.gate_up_proj)
    ),
    "another part": lambda block: setattr(block.shared_experts, "norm", torch.nn.Identity()),
}


@pytest.mark.parametrize("change", CHANGES)
def test_dense_parts_that_are_not_plain_stay_with_vllm(change, engine, monkeypatch):
    block = with_shared_expert(BLOCKS["Kimi K2"], engine)
    CHANGES[change](block)
    assert launches_of(block, engine, monkeypatch) == 0


@pytest.mark.parametrize(
    ("name", "width", "router"), [("Kimi K2", families.WIDTH, True), ("gpt-oss", 0, False)]
)
def test_the_written_profile_names_the_block(name, width, router, engine, monkeypatch, tmp_path):
    monkeypatch.setenv("CHORD_WRITE_PROFILE", str(tmp_path / "p.yaml"))
    monkeypatch.setattr("chord_kernels.serving.profile._profiles", [])
    launches_of(with_shared_expert(BLOCKS[name], engine), engine, monkeypatch)
    assert yaml.safe_load((tmp_path / "p.yaml").read_text())["block"] == {
        "shared_width": width,
        "router": router,
    }
