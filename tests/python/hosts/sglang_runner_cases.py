"""SGLang's own MoE layer, loaders and dispatcher under `--moe-runner-backend chord`, against PyTorch."""

import argparse
import json
import re
import sys

import pytest
import torch
import yaml

import _chord_standin
import reference
from chord_kernels import _launch, _native
from chord_kernels.serving import plugins, profile
from hosts.checkpoint import Checkpoint, auto_round_config, awq_config, gptq_config, quantization_config
from hosts.environment import DEVICE
from hosts.fp4_checkpoint import Fp4Checkpoint, GptOssCheckpoint
from hosts.sglang_layers import check, create_layer, fill, forward, load_layer, server
from installed import has_general_kernels, is_served, skip_unless_served

SMALL = (32, 256, 128)
SITU = {"activation": "situ", "gemm1_alpha": 0.5, "gemm1_clamp_limit": 2.0}


def model_of(form, **options):
    if form == "int4":
        return Checkpoint(DEVICE, **{"shape": SMALL} | options)
    model = Fp4Checkpoint(form, DEVICE, **options)
    skip_unless_served(model.format)
    return model


def memory(layer):
    """The address and the size of each block that its parameters keep."""
    return {(p.untyped_storage().data_ptr(), p.untyped_storage().nbytes()) for p in layer.parameters()}


@pytest.mark.parametrize("flag", ["moe_runner_backend", "speculative_moe_runner_backend"])
def test_the_command_line_takes_the_name(flag):
    from sglang.srt.server_args import ServerArgs

    ServerArgs.add_cli_args(parser := argparse.ArgumentParser())
    arguments = parser.parse_args(["--model-path", "model", f"--{flag.replace('_', '-')}", "chord"])
    assert getattr(arguments, flag) == "chord"


def test_an_sglang_that_takes_no_runners_is_left_with_a_warning(monkeypatch, log, caplog):
    monkeypatch.delitem(sys.modules, "chord_kernels.serving.for_sglang.selection")
    monkeypatch.delattr("sglang.srt.layers.moe.moe_runner.runner.register_moe_runner_core")
    plugins.register_sglang()
    (line,) = log()
    assert re.search("leaves every layer to SGLang: .*register_moe_runner_core", line)
    assert caplog.records[-1].levelname == "WARNING"


def test_every_hook_has_found_its_target():
    from sglang.srt.plugins.hook_registry import HookRegistry

    assert len(HookRegistry._hooks) > 5
    assert HookRegistry._patched == HookRegistry._hooks.keys()


def test_hummings_flags_mean_humming():
    from humming.layer import HummingMethod

    assert HummingMethod.forward_layer.__module__.startswith("humming")
    assert _chord_standin.StandInFinder.find_spec("humming") is None


@pytest.mark.parametrize("form", ["int4", "mxfp4", "compressed mxfp4", "modelopt nvfp4", "compressed nvfp4"])
def test_each_form_is_served_fused_in_its_checkpoints_memory(form, log):
    model = model_of(form)
    with server(model):
        layer = create_layer(model, serves_fused_mxfp4=False)
        before = memory(layer)
        fill(layer, model.tensors())
        for _ in range(2):
            layer.quant_method.process_weights_after_loading(layer)
        assert memory(layer) <= before
        assert [len(parameter) for parameter in layer.parameters()] == [model.local] * 2
        (line,) = log()
        assert "is serving fused" in line
        check(layer, model)


@pytest.mark.parametrize("form", ["int4", "mxfp4", "modelopt nvfp4"])
def test_the_routed_scaling_factor_is_applied_once(form):
    model = model_of(form)
    with server(model):
        layer = load_layer(model, routed_scaling_factor=2.5)
        assert not layer.should_fuse_routed_scaling_factor_in_topk
        check(layer, model, factor=2.5)


HALVES = {"gate_up_interleaved": False}

# The form, the activation's fields, and the model's settings. The limits are low enough to be reached.
MODELS = {
    "Kimi K3": (
        "mxfp4",
        (1, 0.5, 2),
        {"activation": "situ", "gemm1_alpha": 0.5, "gemm1_clamp_limit": 2.0} | HALVES,
    ),
    "MiniMax M3": (
        "modelopt nvfp4",
        (0, 0.5, 0, 1.702, 1),
        {"gemm1_alpha": 1.702, "gemm1_beta": 1.0, "gemm1_clamp_limit": 0.5} | HALVES,
    ),
    "Gemma 4": ("modelopt nvfp4", (2,), {"activation": "gelu_tanh"}),
    "Nemotron 3": ("modelopt nvfp4", (3,), {"activation": "relu2", "is_gated": False, "top_k": 22}),
    "a limit of 0": ("mxfp4", (), {"swiglu_limit": 0.0}),
}


@pytest.mark.parametrize("name", MODELS)
def test_each_models_activation(name):
    form, activation, settings = MODELS[name]
    model = model_of(form, activation=activation)
    with server(model):
        check(load_layer(model, **settings), model)


FP8 = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}
V4_CONFIG = FP8 | {"expert_dtype": "fp4"}


def as_v4_stores(tensors):
    for name, *place, tensor in tensors:
        if name.endswith("scale"):
            yield f"{name}_inv", *place, tensor.view(torch.float8_e8m0fnu)
        else:
            yield name, *place, tensor.view(torch.int8)


def test_deepseek_v4s_experts_in_an_fp8_checkpoint():
    model = model_of("mxfp4", activation=(0, 0.5))
    with server(model):
        layer = create_layer(model, config=V4_CONFIG, swiglu_limit=0.5)
        fill(layer, as_v4_stores(model.tensors()))
        layer.quant_method.process_weights_after_loading(layer)
        check(layer, model)


def test_gpt_oss_with_its_biases_interleaved_rows_and_padded_width():
    skip_unless_served("mxfp4")
    model = GptOssCheckpoint(DEVICE, limit=0.5, spreads=(0.25, 0.25), shape=(32, 320, 96))
    with server(model):
        layer = create_layer(model, with_bias=True, gemm1_alpha=1.702, gemm1_clamp_limit=0.5)
        fill(layer, [(name, None, None, stack) for name, stack in model.stacks("weight_bias")])
        layer.quant_method.process_weights_after_loading(layer)
        batch = model.batch(19)
        model.check(forward(layer, *batch), *batch)


@pytest.mark.parametrize("form", ["int4", "mxfp4", "modelopt nvfp4", "compressed nvfp4"])
def test_tensor_parallel_shards_sum_to_the_layer(form):
    model = model_of(form, shape=(8, 256, 192), ranks=1, rank=0)
    batch, total = model.batch(19), 0
    for rank in range(2):
        with server(model, tp=(2, rank)):
            total += forward(load_layer(model), *batch).float()
    model.check(total, *batch)


def test_the_result_goes_where_the_model_asks():
    from sglang.srt.layers.zero_copy_context import set_moe_output

    model = model_of("int4")
    batch = model.batch(7)
    with server(model), set_moe_output(out := torch.zeros_like(batch[0])):
        assert forward(load_layer(model), *batch).data_ptr() == out.data_ptr()
    model.check(out, *batch)


@pytest.mark.parametrize("deterministic", [False, True])
def test_the_launch_gets_this_ranks_share_and_the_deterministic_flag(deterministic, monkeypatch):
    from sglang.srt.batch_invariant_ops import batch_invariant_ops

    monkeypatch.setattr(batch_invariant_ops, "_batch_invariant_MODE", deterministic)  # as the flag sets it
    calls = []
    monkeypatch.setattr(_launch, "moe", lambda *arguments: calls.append(arguments))
    model = model_of("int4", ranks=4)
    with server(model):
        forward(load_layer(model), *model.batch(40))
    assert [call[-4:-2] for call in calls] == [(40 * 8 // 4, deterministic)]


DEEPEP_MODES = ["normal", "low_latency"]


@pytest.mark.parametrize("name", ["Kimi K2", "Kimi K3", "Nemotron 3"])
@pytest.mark.parametrize("mode", DEEPEP_MODES)
def test_deepep_gets_bf16_and_the_scaling_factor_goes_into_the_router(name, mode, log):
    form, activation, settings = MODELS.get(name, ("int4", None, {}))
    model = model_of(form, **({"activation": activation} if activation else {}))
    with server(model, moe_a2a_backend="deepep", deepep_mode=mode):
        layer = load_layer(model, routed_scaling_factor=2.5, **settings)
        assert type(layer).__name__ == "DeepEPMoE"
        assert layer.should_fuse_routed_scaling_factor_in_topk
        check(layer, model)
    assert f"is serving {'fused' if mode == 'normal' else 'masked'}" in log()[0]


@pytest.mark.parametrize("mode", DEEPEP_MODES)
@pytest.mark.parametrize("sent", ["auto", "fp8"])
def test_fp8_rows_are_rounded_once(sent, mode, monkeypatch, log):
    skip_unless_served("mxfp4", activations="fp8")
    monkeypatch.setenv("CHORD_FP8_ACTIVATIONS", str(int(sent == "auto")))
    torch.manual_seed(0)
    model = model_of("mxfp4", shape=(32, 2048, 128))
    batch = model.batch(64)
    with server(model, moe_a2a_backend="deepep", deepep_mode=mode, deepep_dispatcher_output_dtype=sent):
        error, as_sent = model.errors_in_fp8(forward(load_layer(model), *batch), *batch)
    assert "with FP8 activations" in log()[0]
    assert error <= 1.1 * as_sent


@pytest.mark.parametrize("ranks", [8, 32])
def test_after_deepep_the_row_estimate_is_true(ranks, monkeypatch):
    torch.manual_seed(0)
    model, calls = model_of("int4", shape=(384, 256, 128), ranks=ranks), []
    monkeypatch.setattr(_launch, "moe", lambda *arguments: calls.append(arguments))
    x, weights, ids = model.batch(2000)
    with server(model, moe_a2a_backend="deepep", deepep_mode="normal"):
        forward(load_layer(model), x, weights, ids)
    assert calls[0][-4] == pytest.approx((model.local_ids(ids) >= 0).sum().item(), rel=0.15)


def test_mxfp4_runs_in_fp8_when_asked(monkeypatch, log):
    skip_unless_served("mxfp4", activations="fp8")
    monkeypatch.setenv("CHORD_FP8_ACTIVATIONS", "1")
    model = model_of("mxfp4", fp8=True)
    with server(model):
        check(load_layer(model), model)
    assert "with FP8 activations" in log()[0]


ZEROS_IN_FP16 = {"dtype": torch.float16, "zeros": True}

# The config, SGLang's name for its method, the tensors and the checkpoint's settings.
INTEGERS = {
    "AWQ": (awq_config(), "awq_marlin", Checkpoint.awq_tensors, ZEROS_IN_FP16),
    "AWQ as WNA16": (awq_config(), "moe_wna16", Checkpoint.awq_tensors, ZEROS_IN_FP16),
    "GPTQ": (gptq_config(), "gptq_marlin", Checkpoint.gptq_tensors, {}),
    "GPTQ as WNA16": (gptq_config(sym=False), "moe_wna16", Checkpoint.gptq_tensors, ZEROS_IN_FP16),
    "GPTQ's second format as WNA16": (
        gptq_config(sym=False, checkpoint_format="gptq_v2"),
        "moe_wna16",
        lambda model: model.gptq_tensors(offset=0),
        ZEROS_IN_FP16,
    ),
    "AutoRound as AWQ": (auto_round_config("auto_awq", False), None, Checkpoint.awq_tensors, ZEROS_IN_FP16),
    "AutoRound as GPTQ": (auto_round_config("auto_gptq", True), None, Checkpoint.gptq_tensors, {}),
    "AutoRound as GPTQ, with zero points": (
        auto_round_config("auto_gptq", False),
        None,
        Checkpoint.gptq_tensors,
        ZEROS_IN_FP16,
    ),
}


@pytest.fixture
def awq_allowed(monkeypatch):
    """SGLang's AWQ configs ask for its compiled library, and for the GPU."""
    folder = "sglang.srt.layers.quantization"
    monkeypatch.setattr(f"{folder}.marlin_utils._check_marlin_supported", lambda *_: (True, None))
    if DEVICE == "cpu":
        monkeypatch.setattr(f"{folder}.moe_wna16.get_device_capability", lambda: (9, 0))


@pytest.mark.parametrize("ranks", [1, 2])
def test_zero_points_from_compressed_tensors_load_as_its_scales_do(ranks):
    """The gate's zero points are square, so no check of shapes would see them transposed."""
    skip_unless_served(activations="fp16", zero_points=True, group_size=128)
    model = model_of("int4", shape=(8, 4096, 256), group=128, ranks=1, rank=0, **ZEROS_IN_FP16)
    config, batch, total = quantization_config(symmetric=False, group_size=128), model.batch(19), 0
    for rank in range(ranks):
        with server(model, tp=(ranks, rank)):
            total += forward(load_layer(model, config=config), *batch).float()
    model.check(total, *batch)


@pytest.mark.parametrize("form", INTEGERS)
def test_other_int4_checkpoints_are_served_fused(form, log, awq_allowed):
    config, method, tensors, settings = INTEGERS[form]
    if settings:
        skip_unless_served(activations="fp16", zero_points=True, group_size=128)
    model = model_of("int4", shape=(32, 512, 256), group=128, **settings)
    with server(model):
        layer = create_layer(model, config=config, method=method)
        fill(layer, tensors(model))
        layer.quant_method.process_weights_after_loading(layer)
        (line,) = log()
        assert "is serving fused" in line
        check(layer, model)


def described(layer):
    parameters = {name: (p.shape, p.dtype, p.device) for name, p in layer.named_parameters()}
    return type(layer.quant_method), layer.runner_backend, layer.weight_load_method, parameters


# The reason, the layer's settings and the server's.
LEFT = [
    ("not in a format", {"config": None}, {}),
    ("INT8|int8", {"config": quantization_config(num_bits=8)}, {}),
    ("group", {"config": quantization_config(strategy="channel", group_size=None)}, {}),
    ("top_k is 33", {"top_k": 33}, {}),
    ("a bias", {"with_bias": True}, {}),
    (r"activation \(gelu\)", {"activation": "gelu"}, {}),
    (r"activation \(silu, gemm1_clamp_limit=7.0\)", {"gemm1_clamp_limit": 7.0}, {}),
    ("weights its inputs", {"apply_router_weight_on_input": True}, {}),
    ("sums its routes", {"no_combine": True}, {}),
    ("--load-format sharded_state", {}, {"load_format": "sharded_state"}),
    ("a weight cache", {}, {"weight_cache_mode": "client"}),
    ("offloaded", {}, {"offload_group_size": 4}),
]
if not is_served(zero_points=True):
    LEFT.append(("add int4-zeros to", {"config": quantization_config(symmetric=False)}, {}))
if not is_served(activations="fp16"):
    LEFT.append(("add int4-fp16 to", {"params_dtype": torch.float16}, {}))


@pytest.mark.parametrize(("reason", "settings", "flags"), LEFT)
def test_a_layer_that_chord_leaves_is_built_as_without_the_flag(reason, settings, flags, log):
    model = model_of("int4")
    with server(model, moe_runner_backend="auto", **flags):
        usual = create_layer(model, **settings)
    assert log() == []
    with server(model, **flags):
        assert described(create_layer(model, **settings)) == described(usual)
    (line,) = log()
    assert re.match(f"chord leaves an MoE layer to SGLang: .*({reason})", line)


def test_int4_with_another_activation_is_served_if_the_build_has_its_kernels(log):
    model = model_of("int4")
    with server(model):
        if not has_general_kernels("int4"):
            assert create_layer(model, swiglu_limit=0.5).runner_backend.is_marlin()
            assert "add int4 to CHORD_GENERAL_KERNELS" in log()[0]
            return
        x, weights, ids = model.batch(19)
        want = reference.general_moe(x, model.w13, model.w2, model.local_ids(ids), weights, (0, 0.5))
        reference.assert_close(forward(load_layer(model, swiglu_limit=0.5), x, weights, ids), want, 2**-5)


@pytest.mark.parametrize(
    ("reason", "form", "settings", "flags"),
    [
        ("its weights are FP8", "int4", {"config": FP8}, {}),
        ("activation", "mxfp4", {"activation": "gelu"}, {}),
        ("LoRA adapters and an all-to-all", "int4", {}, {"moe_a2a_backend": "deepep", "enable_lora": True}),
        ("channels of its LoRA adapters", "mxfp4", SITU, {"enable_lora": True}),
        ("all-to-all is mooncake", "int4", {}, {"moe_a2a_backend": "mooncake"}),
        ("dtype is fp8", "int4", {}, {"moe_a2a_backend": "deepep", "deepep_dispatcher_output_dtype": "fp8"}),
    ],
)
def test_a_layer_with_no_other_runner_stops_the_load_with_the_flag_to_drop(reason, form, settings, flags):
    model = model_of(form)
    with server(model, **flags), pytest.raises(ValueError, match=f"{reason}.*Leave out --moe-runner-backend"):
        create_layer(model, **settings)


def test_a_draft_model_is_told_its_own_flag():
    from sglang.srt.layers.moe import utils
    from sglang.srt.runtime_context import get_model

    model = model_of("int4")
    backends = utils.MoeBackends(
        runner_backend=utils.resolve_moe_runner_backend("chord"),
        a2a_backend=utils.MoeA2ABackend.NONE,
        is_draft=True,
    )
    with server(model, moe_runner_backend="auto"), get_model().override(moe_backends=backends):
        with pytest.raises(ValueError, match="--speculative-moe-runner-backend"):
            create_layer(model, config=FP8)
        nvfp4 = model_of("modelopt nvfp4")
        check(load_layer(nvfp4), nvfp4)


def test_a_scale_that_is_no_number_stops_the_load_with_its_position():
    model = model_of("int4")
    model.w2[1][2, 5, 1] = torch.nan
    with server(model), pytest.raises(ValueError, match=r"in model.layers.1.mlp.experts, scales\[2, 5, 1\]"):
        load_layer(model)


def test_rows_that_the_model_reorders_stop_the_load():
    model = model_of("modelopt nvfp4")
    with server(model):
        layer = create_layer(model)
        layer.inference_moe_w13_interleaved = True
        with pytest.raises(ValueError, match="reorders its rows"):
            layer.quant_method.process_weights_after_loading(layer)


def test_modelopts_fused_shared_expert_is_refused_with_the_flag_to_pass():
    model = model_of("modelopt nvfp4")
    with server(model), pytest.raises(ValueError, match="Pass --disable-shared-experts-fusion"):
        create_layer(model, num_experts=model.experts + 1, num_fused_shared_experts=1)


def test_an_update_of_the_weights_is_refused():
    from sglang.srt.model_executor.model_runner_components import weight_updater

    model = model_of("int4")
    with server(model):
        assert "cannot be updated" in weight_updater._unsupported_derived_weight_cache_error(
            load_layer(model)
        )


def test_packed_weights_are_not_saved(tmp_path):
    from sglang.srt.model_loader.loader import ShardedStateLoader

    model = model_of("int4")
    with server(model), pytest.raises(ValueError, match="cannot be saved"):
        ShardedStateLoader.save_model(load_layer(model), str(tmp_path))


def test_chord_require_stops_at_a_4_bit_layer_that_chord_would_leave(monkeypatch):
    monkeypatch.setenv("CHORD_REQUIRE", "1")
    model = model_of("int4")
    with server(model):
        create_layer(model, config=None)
        create_layer(model, config=quantization_config(num_bits=8))
        with pytest.raises(ValueError, match=r"CHORD_REQUIRE.*top_k is 33"):
            create_layer(model, top_k=33)


@pytest.mark.parametrize(("all_to_all", "layouts"), [("none", ["layer"]), ("deepep", ["layer", "masked"])])
def test_the_server_writes_its_profile(all_to_all, layouts, tmp_path, monkeypatch):
    monkeypatch.setattr(profile, "_profiles", [])
    monkeypatch.setenv("CHORD_WRITE_PROFILE", str(tmp_path / "server.yaml"))
    model = model_of("int4")
    with server(model, moe_a2a_backend=all_to_all):
        load_layer(model)
    written = yaml.safe_load((tmp_path / "server.yaml").read_text())
    assert (written["model"]["experts"], written["ep"], written["layouts"]) == (32, 8, layouts)


def write_report(folder, **fields):
    key = {"device": _native.describe_device()[0], "kernels": "int4", "experts": 4, "n": 256, "k": 256}
    (folder / "reports").mkdir()
    (folder / "reports/one.json").write_text(json.dumps(key | {"verdict": "Marlin is faster."} | fields))


@pytest.mark.parametrize(
    ("fields", "is_taken", "line"),
    [
        ({"wins": ["decode", "prefill"], "loses": []}, True, "is serving"),
        ({"wins": ["decode"], "loses": ["prefill"]}, True, "found: Marlin is faster."),
        ({"wins": [], "loses": ["decode", "prefill"]}, False, "found: Marlin is faster."),
        ({"wins": [], "loses": ["decode"], "k": 512}, True, "is serving"),
        ({"wins": [], "loses": ["decode"], "device": "Another"}, True, "is serving"),
        ({}, False, "one.json is no report"),
    ],
)
def test_the_verdict_of_qualify_reaches_the_log(fields, is_taken, line, log, tmp_path, monkeypatch):
    write_report(tmp_path, **fields)
    monkeypatch.setenv("CHORD_TABLES", str(tmp_path))
    model = model_of("int4")
    with server(model):
        assert (create_layer(model).runner_backend.value == "chord") == is_taken
        if is_taken:
            load_layer(model)
    assert line in log()[-1]


def test_a_shape_that_was_not_measured_on_a_new_architecture_is_left(log, monkeypatch):
    monkeypatch.setattr(_native, "is_proven", lambda layout, shape, format: shape != (4, 256, 128))
    model = model_of("int4")
    with server(model):
        assert create_layer(model).runner_backend.is_marlin()
    assert "Run `chord qualify`" in log()[0]
