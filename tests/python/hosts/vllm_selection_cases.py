"""Who gets a layer, by vLLM's own selection. No case sets a flag or a variable that it does not name."""

import importlib
import os
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
import torch

import _chord_standin
from chord_kernels import _native
from chord_kernels.serving import plugins
from hosts.checkpoint import gptq_config, quantization_config
from hosts.environment import REAL_HUMMING
from hosts.vllm_layers import all_to_all, create_layer, only_stand_in
from installed import has_general_kernels, is_served, skip_unless_served


def model(experts=32, ranks=8, hidden=256, width=128):
    return SimpleNamespace(
        experts=experts, local=experts // ranks, ranks=ranks, rank=0, hidden=hidden, width=width
    )


def layout_of(**options):
    return getattr(create_layer(**{"model": model(), **options}).quant_method, "layout", None)


TAKEN = {
    "one GPU": ({"model": model(ranks=1)}, "layer"),
    "TP": ({"model": model(ranks=1, width=256), "parallel": {"tp_size": 8}}, "layer"),
    "EP": ({}, "layer"),
    "DP": ({"model": model(ranks=1), "parallel": {"dp_size": 2, "tp_size": 2}}, "layer"),
    "DP and EP": ({"parallel": all_to_all("allgather_reducescatter")}, "layer"),
    "DeepEP, high throughput": ({"parallel": all_to_all("deepep_high_throughput")}, "layer"),
    "DeepEP, low latency": ({"parallel": all_to_all("deepep_low_latency")}, "masked"),
    "DeepEP 2": ({"parallel": all_to_all("deepep_v2")}, "layer"),
    "Mooncake": ({"parallel": all_to_all("mooncake_ep")}, "masked"),
    "NIXL": ({"parallel": all_to_all("nixl_ep")}, "masked"),
    "EPLB": ({"parallel": {"enable_eplb": True}}, "layer"),
    "top_k 32": ({"moe": {"experts_per_token": 32}}, "layer"),
    "groups of 128": ({"config": quantization_config(group_size=128)}, "layer"),
    "order by weight": ({"config": quantization_config(actorder="weight")}, "layer"),
    "targets as a regex": ({"config": quantization_config(targets=[r"re:.*experts\.\d+\..*"])}, "layer"),
    "GPTQ": ({"config": gptq_config()}, "layer"),
    "GPTQ with its group halved": ({"config": gptq_config(), "model": model(width=192)}, "layer"),
}


@pytest.mark.parametrize("case", TAKEN)
def test_with_no_flag_chord_takes(case, log):
    options, layout = TAKEN[case]
    assert layout_of(**options) == layout
    assert log() == []  # its line comes when the weights are in


@pytest.mark.parametrize("case", ["EP", "DeepEP, low latency", "EPLB"])
def test_the_humming_flag_chooses_the_same(case):
    options, layout = TAKEN[case]
    assert layout_of(**options, quantization="humming") == layout


def test_batch_invariant_mode_is_taken(monkeypatch):
    monkeypatch.setenv("VLLM_BATCH_INVARIANT", "1")
    assert layout_of() == "layer"


DECLINED = {
    "top_k 33": ({"moe": {"experts_per_token": 33}}, "top_k is 33"),
    "2048 experts": ({"model": model(experts=2048, ranks=1)}, "experts is 2048"),
    "too many tokens": ({"moe": {"max_num_tokens": 1 << 21}}, "tokens is 2097152"),
    "INT8": ({"config": quantization_config(num_bits=8)}, "its experts are INT8"),
    "groups of 256": (
        {"config": quantization_config(group_size=256), "model": model(width=256)},
        "group_size is 256",
    ),
    "GPTQ INT8": ({"config": gptq_config(bits=8)}, "its experts are INT8"),
    "a bias": ({"moe": {"has_bias": True}}, "a bias"),
    "exact GELU": ({"moe": {"activation": "gelu"}}, "does not have its activation, gelu"),
    "room for elastic EP": ({"moe": {"elastic_ep_max_dp_size": 4}}, "--enable-elastic-ep"),
    "weighted inputs": ({"apply_router_weight_on_input": True}, "weights its inputs"),
    "another all-to-all": ({"parallel": all_to_all("alltoall_batched")}, "all-to-all is alltoall_batched"),
    "Marlin by name": ({"moe": {"moe_backend": "marlin"}}, "backend marlin was asked for"),
    "Triton by name": ({"moe": {"moe_backend": "triton"}}, "backend triton was asked for"),
}
if not is_served(zero_points=True):
    DECLINED["zero points"] = ({"config": quantization_config(symmetric=False)}, "add int4-zeros to")
if not is_served(activations="fp16"):
    DECLINED["FP16"] = ({"moe": {"in_dtype": torch.float16}}, "add int4-fp16 to")
if REAL_HUMMING:
    DECLINED["Humming by name"] = ({"moe": {"moe_backend": "humming"}}, "backend humming was asked for")
    DECLINED["a shard that splits a group"] = (
        {"config": gptq_config(), "model": model(width=320), "quantization": "humming"},
        "not whole scale groups",
    )
if not has_general_kernels():
    DECLINED["clamped SiLU"] = ({"swiglu_limit": 7.0}, "add int4 to CHORD_GENERAL_KERNELS")


def unhook(monkeypatch):
    from vllm.model_executor.layers.fused_moe import RoutedExperts

    for name in ("_get_quant_method", "__init__", "_replace_quant_method"):
        monkeypatch.setattr(RoutedExperts, name, getattr(RoutedExperts, name).__wrapped__)


def assert_declined(options, reason, log, monkeypatch):
    """The layer is the one that vLLM builds with no plugin."""

    def describe():
        layer = create_layer(**{"model": model(), **options})
        shapes = {name: (p.shape, p.untyped_storage().nbytes()) for name, p in layer.named_parameters()}
        return type(layer.quant_method), layer.quant_method.experts_cls, shapes

    with_chord = describe()
    (line,) = log()
    assert line.startswith("chord leaves an MoE layer to vLLM: ")
    assert reason in line
    unhook(monkeypatch)
    assert with_chord == describe()
    assert REAL_HUMMING or "Humming" not in with_chord[1].__name__
    return with_chord[1].__name__


@pytest.mark.parametrize("case", DECLINED)
def test_with_no_flag_chord_declines(case, log, monkeypatch):
    assert_declined(*DECLINED[case], log, monkeypatch)


def test_lora_with_fp8_rows_goes_to_marlin(log, monkeypatch):
    skip_unless_served(activations="fp8")
    monkeypatch.setenv("CHORD_FP8_ACTIVATIONS", "all")
    settings = {"moe": {"is_lora_enabled": True}}
    assert assert_declined(settings, "LoRA adapters and FP8", log, monkeypatch) == "MarlinExperts"


def test_elastic_ep_is_declined(engine, log, monkeypatch):
    engine.parallel_config.enable_elastic_ep = True
    assert_declined({}, "--enable-elastic-ep", log, monkeypatch)


@pytest.mark.parametrize("load", ["sharded_state", "runai_streamer_sharded", "ipc_cache", "tensorizer"])
def test_weights_that_another_process_has_processed_are_declined(load, engine, log, monkeypatch):
    engine.load_config.load_format = load
    assert_declined({}, f"--load-format {load}", log, monkeypatch)


def test_the_daemon_of_the_weight_cache_is_declined(log, monkeypatch):
    package = "preload" if find_spec("vllm.preload") else "model_executor.model_loader.weight_cache"
    try:
        importlib.import_module(f"vllm.{package}.daemon")
        assert_declined({}, "vllm preload", log, monkeypatch)
    finally:
        del sys.modules[f"vllm.{package}.daemon"]


def test_the_separate_gemms_are_no_longer_chosen_by_a_variable(monkeypatch):
    monkeypatch.setenv("VLLM_HUMMING_MOE_GEMM_TYPE", "indexed")
    assert layout_of() == "layer"


@only_stand_in
@pytest.mark.parametrize("case", sorted({"zero points", "INT8"} & set(DECLINED)))
def test_the_stand_in_does_not_keep_a_layer_from_marlin(case, log, monkeypatch):
    assert assert_declined(*DECLINED[case], log, monkeypatch) == "MarlinExperts"


@pytest.mark.parametrize(
    ("variable", "value", "reason"),
    [
        ("VLLM_HUMMING_USE_F16_ACCUM", "1", "FP32 only"),
        ("VLLM_HUMMING_INPUT_QUANT_CONFIG", '{"dtype": "float8e4m3"}', "quantised activations"),
    ],
)
def test_a_precision_that_the_user_asks_for_is_respected(variable, value, reason, log, monkeypatch):
    monkeypatch.setenv(variable, value)
    assert_declined({}, reason, log, monkeypatch)


def test_a_gpu_with_no_binary_is_declined(log, monkeypatch):
    def unsupported():
        raise _native.UnsupportedDevice("the current device is SM80")

    monkeypatch.setattr(_native, "describe_device", unsupported)
    assert_declined({}, "SM80", log, monkeypatch)


def test_on_an_unmeasured_architecture_only_tuned_shapes_are_taken(log, monkeypatch):
    tuned = {("layer", (4, 256, 256), "int4"), ("layer", (4, 256, 128), "int4")}
    monkeypatch.setattr(_native, "describe_device", lambda: ("NVIDIA B200", "sm100"))
    monkeypatch.setattr(_native, "is_proven", lambda layout, shape, format: (layout, shape, format) in tuned)
    assert layout_of() == "layer"
    assert layout_of(parallel=all_to_all("deepep_low_latency")) is None
    assert "in the masked layout" in log()[-1]
    assert layout_of(model=model(width=256)) is None
    assert "not measured on the NVIDIA B200" in log()[-1]
    monkeypatch.setenv("CHORD_ALLOW_UNMEASURED", "1")
    assert layout_of(model=model(width=256)) == "layer"


@only_stand_in
def test_without_humming_its_name_as_a_backend_means_chord():
    assert layout_of(moe={"moe_backend": "humming"}) == "layer"


@only_stand_in
@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"config": quantization_config(symmetric=False)}, "zero points"),
        ({"config": gptq_config(sym=False)}, "cannot serve quant_method 'gptq'"),
        ({"config": quantization_config(actorder="group")}, "act-order 'group'"),
        ({"config": quantization_config(type="float", format="mxfp4-pack-quantized")}, "4-bit float weights"),
        ({"config": quantization_config(group_size=16)}, "group_size 16"),
        ({"moe": {"experts_per_token": 33}}, "top_k is 33"),
        ({"moe": {"activation": "gelu"}}, "does not have its activation"),
        ({"model": model(width=1408), "parallel": {"tp_size": 8}}, "width is 176"),
    ],
)
def test_without_humming_its_flag_fails_at_load_for_other_layers(options, reason):
    with pytest.raises(ValueError, match=reason):
        layout_of(quantization="humming", **options)


@only_stand_in
def test_the_stand_in_is_hidden_from_dense_layers_too():
    from vllm.model_executor.kernels.linear.mixed_precision import humming

    assert not humming.has_humming()


def test_a_renamed_field_makes_chord_decline(log, monkeypatch):
    from chord_kernels.serving.for_vllm import choice

    monkeypatch.setattr(choice, "envs", SimpleNamespace())
    assert_declined({}, "internals are not those that chord knows (AttributeError", log, monkeypatch)


@pytest.fixture
def unhooked(monkeypatch):
    """vLLM as it is before the plugin loads."""
    unhook(monkeypatch)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.setattr(os, "environ", os.environ.copy())


@pytest.mark.usefixtures("unhooked")
@pytest.mark.parametrize("change", ["a new argument", "a lost module"])
def test_changed_internals_switch_the_plugin_off(change, log, monkeypatch):
    from vllm.model_executor.layers.fused_moe import modular_kernel

    if change == "a new argument":
        monkeypatch.setattr(modular_kernel.FusedMoEExpertsModular, "apply", lambda self, output, bias: None)
    else:
        monkeypatch.delitem(sys.modules, "chord_kernels.serving.for_vllm.selection")
        monkeypatch.setitem(sys.modules, "vllm.model_executor.layers.fused_moe.fused_moe_method_base", None)
    plugins.register_vllm()
    (line,) = log()
    assert "leaves every layer to vLLM: this engine's internals are not those" in line
    assert _chord_standin.StandInFinder not in sys.meta_path
    assert layout_of() is None


@pytest.mark.usefixtures("unhooked")
def test_chord_disable_leaves_vllm_as_it_is(log):
    os.environ["CHORD_DISABLE"] = "1"
    plugins.register_vllm()
    assert layout_of() is None
    assert log() == []


@pytest.mark.usefixtures("unhooked")
def test_chords_variables_reach_ray_actors():
    os.environ.update(CHORD_DISABLE="1", OTHER_A="1", VLLM_RAY_EXTRA_ENV_VAR_PREFIXES_TO_COPY="OTHER_")
    plugins.register_vllm()
    copied = importlib.import_module("vllm.ray.ray_env").get_env_vars_to_copy()
    assert {"CHORD_DISABLE", "OTHER_A"} <= copied


def test_without_the_plugin_vllm_does_not_find_the_stand_in(monkeypatch):
    assert _chord_standin.StandInFinder.find_spec("humming") is not None
    monkeypatch.setenv("VLLM_PLUGINS", "another")
    assert _chord_standin.StandInFinder.find_spec("humming") is None
