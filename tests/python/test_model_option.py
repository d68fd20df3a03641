"""`--model` finds what the engine will run, or says what it does not know."""

import json

import pytest

from program import TESTS, chord


def plan(name, *options, **keywords):
    return chord("tune", "--dry-run", "--tokens=1", "--model", TESTS / "configs" / name, *options, **keywords)


@pytest.fixture
def changed(tmp_path):
    """Writes a config of the tests with other keys, and other settings of its quantiser."""

    def write(name, settings=(), **keys):
        config = json.loads((TESTS / "configs" / name / "config.json").read_text()) | keys
        config["quantization_config"].update(settings)
        (tmp_path / "config.json").write_text(json.dumps(config))
        return tmp_path

    return write


@pytest.mark.parametrize(("tp", "width"), [(2, 1472), (4, 768), (8, 384)])
def test_an_mxfp4_shard_is_padded_as_in_vllm(tp, width):
    text = plan("mxfp4_shard_that_vllm_pads", "--tp", tp)
    assert f"layer down: 8 experts of 2880 x {width}" in text
    assert f"vLLM pads each GPU's width from {2880 // tp} to {width}" in text


def test_the_experts_own_hidden_size_counts():
    assert "gate_up: 16 experts of 1024 x 1024" in plan("moe_hidden_size")


@pytest.mark.parametrize(
    "keys",
    [
        {"expert_input_dim": 256},
        {"moe_d_ff": [256, 256]},
        {"routed_hidden_size": "256"},
        {"moe_config": {"hidden_size": 256}},
        {"expert_intermediate_size": 256},
        {"n_routed_experts": 32},
    ],
    ids=str,
)
def test_a_key_that_looks_like_a_size_is_refused_by_name(keys, changed):
    assert next(iter(keys)) in plan(changed("compressed_zero_points", **keys), status=2)


def test_a_size_that_is_likely_anothers_draws_a_notice(changed):
    text = plan(
        changed("compressed_zero_points", moe_router_hidden_size=64, shared_expert_intermediate_size=64)
    )
    assert 'does not know "moe_router_hidden_size"' in text
    assert "shared_expert" not in text


def test_awqs_group_is_halved_to_fit_a_shard():
    assert "int4-zeros in groups of 64; activations: fp16" in plan("awq_group_halved_at_tp8", "--tp=8")


@pytest.mark.parametrize("name", ["store_dtype_mxfp4", "routed_experts_quant_method"])
def test_mxfp4_experts_in_an_fp8_checkpoint(name):
    assert "mxfp4 in groups of 32; activations: bf16" in plan(name)


def test_the_family_may_be_named_only_at_the_root():
    text = plan("swigluoai_with_type_only_at_root")
    assert "Activation: silu(limit=7, alpha=1.702, offset=1)" in text
    assert "layer gate_up" in text


def test_settings_for_the_experts_alone_count(changed):
    assert "int4 in groups of 128" in plan("gptq_dynamic_experts")
    some = {"dynamic": {r"+:.*layers\.[01]\..*experts": {"bits": 4, "group_size": 64}}}
    text = plan(changed("gptq_dynamic_experts", some))
    assert "int4 in groups of 64" in text
    assert "in some layers, its experts are INT8" in text
    assert "unquantised" in plan(
        changed("gptq_group_halved_at_tp8", {"dynamic": {"-:.*experts": {}}}), status=2
    )
    wider = {"extra_config": {".*mlp\\.experts.*": {"bits": 8}}}
    assert "its experts are INT8" in plan(changed("auto_round", wider), status=2)


def test_the_plan_opens_with_the_gpus_and_their_shares():
    text = plan("Kimi-K2.5", "--tp=8", "--ep=8")
    assert text.startswith("64 GPUs (ep 8 x tp 8). Each holds 48 of the 384 experts, and 256 of their width")
    assert "--enable-expert-parallel" in text
    text = plan("Kimi-K2.5", "--profile=h200_ep8")
    assert text.startswith("1 GPU (ep 1 x tp 1). Each holds 384 of the 384 experts")
    assert "to keep it, add --ep 8" in text


def test_a_name_on_the_hub_is_told_to_be_a_folder():
    text = chord("tune", "--model=org/name", status=2)
    assert "needs a checkpoint's folder" in text
    assert "hf download org/name" in text


@pytest.mark.parametrize(
    "pattern", ["(.*)*experts_x", "(?=.*(?=.*(?=.*(?=.*(?=.*(?=.*experts_x))))))", ".*(?<!shared_)experts.*"]
)
def test_a_pattern_that_would_take_for_ever_is_refused(pattern, changed):
    config = changed("compressed_zero_points", {"ignore": [f"re:{pattern}"]})
    assert f"'{pattern}' names the experts: write a profile" in plan(config, status=2, timeout=10)


@pytest.mark.parametrize("card", ["banana", "a100"])
def test_only_a_card_of_a_known_architecture_borrows(card):
    explain = ["explain", "--profile=h200_ep8", "--tokens=8", "--card"]
    assert "--arch" in chord(*explain, card, status=2)
    assert "borrowed" in chord(*explain, card, "--arch=sm90")
    assert "borrowed" in chord(*explain, "NVIDIA H20")
    assert "sm100.json" in chord(*explain, "b200")


def test_a_folder_that_cannot_be_written_is_no_bad_input():
    text = chord(
        "merge", next((TESTS.parent / "tables/measurements/h100").iterdir()), "--tables=/proc/self", status=1
    )
    assert "cannot write /proc/self" in text
