"""What a server says of its layers: the count, the warnings, CHORD_REQUIRE and CHORD_WRITE_PROFILE."""

import logging
import subprocess
import sys

import pytest
import torch
import yaml

from chord_kernels.serving import plugins, profile
from hosts.checkpoint import Checkpoint, awq_config, quantization_config
from hosts.environment import DEVICE
from hosts.fp4_checkpoint import Fp4Checkpoint
from hosts.vllm_fp4_cases import MODELS
from hosts.vllm_layers import all_to_all, captured, create_layer, fill, forward, load_layer
from hosts.vllm_life_cases import MODEL_CONFIG, SHAPE
from hosts.vllm_selection_cases import model, unhook
from installed import skip_unless_served
from program import PROGRAM

INT8 = quantization_config(num_bits=8)


def test_one_line_counts_the_layers(log, monkeypatch):
    from vllm.model_executor.model_loader import utils

    monkeypatch.setattr(utils, "maybe_retie_word_embeddings", lambda model, model_config: None)
    checkpoint = Checkpoint(DEVICE, shape=SHAPE)
    layers = [create_layer(checkpoint), create_layer(checkpoint), create_layer(checkpoint, INT8)]
    for layer in layers[:2]:
        fill(layer, checkpoint.tensors())
    layers[2].quant_method.process_weights_after_loading = lambda layer: None  # Marlin's is compiled
    utils.process_weights_after_loading(torch.nn.Sequential(*layers), MODEL_CONFIG, torch.device(DEVICE))
    assert log()[-1] == "chord took 2 of 3 MoE layers, and left 1 to vLLM"
    assert len(log()) == 3


def levels(caplog):
    return [record.levelno for record in caplog.records if record.name == "vllm.chord"]


def test_an_ordinary_decline_is_no_warning(log, caplog):
    create_layer(model(), apply_router_weight_on_input=True)
    assert levels(caplog) == [logging.INFO]


@pytest.mark.parametrize(("config", "level"), [(None, logging.WARNING), (INT8, logging.INFO)])
def test_a_renamed_method_of_a_4_bit_layer_is_a_warning(config, level, log, caplog, monkeypatch):
    from chord_kernels.serving.for_vllm import checkpoints

    monkeypatch.delitem(checkpoints._READERS, "CompressedTensorsWNA16MoEMethod")
    create_layer(model(), config)
    assert levels(caplog) == [level]


def test_chord_require_stops_at_a_4_bit_layer_that_chord_would_leave(monkeypatch):
    monkeypatch.setenv("CHORD_REQUIRE", "1")
    assert create_layer(model()).quant_method.layout == "layer"
    assert not hasattr(create_layer(model(), INT8).quant_method, "layout")
    with pytest.raises(ValueError, match=r"CHORD_REQUIRE.*mlp\.experts.*it weights its inputs"):
        create_layer(model(), apply_router_weight_on_input=True)


def test_chord_require_stops_at_a_layer_that_never_asks_chord(monkeypatch):
    from vllm.model_executor.layers.fused_moe import RoutedExperts

    monkeypatch.setenv("CHORD_REQUIRE", "1")
    own = type("Own", (RoutedExperts,), {"_get_quant_method": RoutedExperts._get_quant_method.__wrapped__})
    with pytest.raises(ValueError, match=r"CHORD_REQUIRE.*its class is Own"):
        create_layer(model(), quantization_config(targets=["re:.*experts.*"]), kind=own)


def test_chord_require_stops_at_a_layer_that_is_handed_back(monkeypatch):
    monkeypatch.setenv("CHORD_REQUIRE", "1")
    checkpoint = Checkpoint(DEVICE, shape=SHAPE)
    checkpoint.w2[1][3, 2, 1] = torch.inf
    with pytest.raises(ValueError, match=r"CHORD_REQUIRE.*scales\[3, 2, 1\] is inf"):
        load_layer(checkpoint)


def test_chord_require_stops_a_vllm_whose_internals_have_changed(monkeypatch):
    from vllm.model_executor.layers.fused_moe import modular_kernel

    unhook(monkeypatch)
    monkeypatch.setattr(modular_kernel.FusedMoEExpertsModular, "apply", lambda self, output, bias: None)
    monkeypatch.setenv("CHORD_REQUIRE", "1")
    monkeypatch.setenv("VLLM_RAY_EXTRA_ENV_VAR_PREFIXES_TO_COPY", "CHORD_")
    with pytest.raises(ValueError, match=r"CHORD_REQUIRE.*every layer.*internals"):
        plugins.register_vllm()


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(profile, "_profiles", [])
    monkeypatch.setenv("CHORD_WRITE_PROFILE", str(tmp_path / "server.yaml"))
    return tmp_path / "server.yaml"


def plan_of(path):
    command = [PROGRAM, "tune", "--profile", path, "--dry-run"]
    return subprocess.check_output(command, text=True, stderr=subprocess.STDOUT, cwd=path.parent)


def assert_planned(layer, path):
    plan = plan_of(path)
    for name, p in zip(("gate_up", "down"), layer.quant_method.projections, strict=True):
        assert f"{layer.quant_method.layout} {name}: {p.experts} experts of {p.n} x {p.k}" in plan


@pytest.mark.parametrize("parallel", [{}, all_to_all("deepep_low_latency")])
def test_the_profile_of_kimis_layer(parallel, path):
    layer = load_layer(Checkpoint(DEVICE, shape=SHAPE), parallel=parallel)
    written = yaml.safe_load(path.read_text())
    assert written["model"] == {
        "experts": 32, "top_k": 8, "hidden_size": 2048 if parallel else 256, "expert_width": 128,
        "weights": "int4", "group_size": 32, "activations": "bf16", "activation": "silu",
    }  # fmt: skip
    assert (written["ep"], written["tp"], written["tokens"][-1]) == (8, 1, 128 if parallel else 64)
    assert_planned(layer, path)


@pytest.mark.parametrize("name", MODELS)
def test_the_tuner_takes_the_profile_of_each_padded_shard(name, path):
    form, activation, options = MODELS[name]
    checkpoint = Fp4Checkpoint(form, DEVICE, activation, shape=(32, 256, 192), ranks=1, rank=0)
    skip_unless_served(checkpoint.format)
    layer = load_layer(checkpoint, config=checkpoint.config, parallel={"tp_size": 2}, **options)
    written = yaml.safe_load(path.read_text())["model"]
    assert written["expert_width"] == 2 * layer.intermediate_size_per_partition
    call = written["activation"] + ("" if "(" in written["activation"] else "()")
    assert eval(call, vars(sys.modules["chord_kernels.activations"])) == layer.quant_method.activation
    assert_planned(layer, path)


def test_a_second_kind_of_layer_gets_a_second_file(path):
    skip_unless_served(activations="fp16", zero_points=True, group_size=128)
    for _ in range(2):
        load_layer(Checkpoint(DEVICE, shape=SHAPE))
    other = Checkpoint(DEVICE, shape=(32, 512, 256), group=128, dtype=torch.float16, zeros=True)
    layer = create_layer(other, awq_config())
    fill(layer, other.awq_tensors())
    layer.quant_method.process_weights_after_loading(layer)
    assert sorted(file.name for file in path.parent.iterdir()) == ["server-2.yaml", "server.yaml"]
    assert "int4-zeros in groups of 128; activations: fp16" in plan_of(path.with_name("server-2.yaml"))


def test_a_profile_that_cannot_be_written_stops_the_load(path, monkeypatch):
    monkeypatch.setenv("CHORD_WRITE_PROFILE", str(path / "in no folder"))
    with pytest.raises(ValueError, match=r"CHORD_WRITE_PROFILE: cannot write .*No such file"):
        load_layer(Checkpoint(DEVICE, shape=SHAPE))


@pytest.mark.gpu
def test_the_profile_lists_the_batches_that_are_captured(path):
    checkpoint = Checkpoint(DEVICE, shape=SHAPE)
    layer = load_layer(checkpoint)
    forward(layer, *checkpoint.batch(5))
    for batch in map(checkpoint.batch, (24, 3)):
        captured(lambda batch=batch: forward(layer, *batch))
    assert yaml.safe_load(path.read_text())["capture_sizes"] == [3, 24]
