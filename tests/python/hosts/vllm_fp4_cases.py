"""vLLM's own FP4 loaders and layer on chord, with no flag, against PyTorch."""

from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file

import reference
from chord_kernels import _native
from chord_kernels.engine_check import checkpoint as reduced
from chord_kernels.engine_check.formats import FORMATS
from hosts.checkpoint import PREFIX, Checkpoint
from hosts.environment import DEVICE, REAL_HUMMING
from hosts.fp4_checkpoint import FORMS, Fp4Checkpoint, with_inputs
from hosts.vllm_layers import all_to_all, check, create_layer, fill, forward, held_bytes, load_layer, spy
from hosts.vllm_life_cases import HandedBack, addresses, check_reload, refuse_to_process
from hosts.vllm_selection_cases import assert_declined
from installed import skip_unless_served

pytestmark = pytest.mark.usefixtures("fp4_engine")


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_served_fused_in_its_checkpoints_memory(form, log):
    checkpoint = Fp4Checkpoint(form, DEVICE)
    layer = create_layer(checkpoint, checkpoint.config)
    before = addresses(layer), held_bytes(layer)
    fill(layer, checkpoint.tensors())
    layer.quant_method.process_weights_after_loading(layer)
    assert (addresses(layer), held_bytes(layer)) == before
    (line,) = log()
    assert f"is serving fused {checkpoint.format.upper()} MoE layers" in line
    check(layer, checkpoint)


@pytest.mark.parametrize("weights", FORMATS)
def test_the_engine_checks_files_load_by_their_names(weights, tmp_path):
    skip_unless_served(**FORMATS[weights].served_as)
    if weights == "w4afp8":
        pytest.importorskip("vllm.model_executor.layers.quantization.w4afp8")  # new in 0.36
    in_fp8 = FORMATS[weights].served_as.get("activations") == "fp8"
    model = reduced.Model(experts=8, width=256, layers=1, hidden=256, weights=weights)
    reduced.write(model, tmp_path, device=DEVICE)
    file = load_file(tmp_path / "model-1.safetensors", device=DEVICE)
    tensors = {name.removeprefix(f"{PREFIX}."): t for name, t in file.items() if name.startswith(PREFIX)}

    def stored(*projections):
        n = int(weights == "awq")  # the dimension
        rows = [[f"{expert}.{projection}_proj" for projection in projections] for expert in range(8)]
        stacks = {
            name: torch.stack([torch.cat([tensors[f"{prefix}.{name}"] for prefix in row], n) for row in rows])
            for name in {name.split(".")[-1] for name in tensors}
        }
        parts = reference.stored_weights(stacks)
        parts = (parts[0], parts[1].float()) if in_fp8 else parts
        return (*parts[:2], parts[2][:, :1]) if weights == "nvfp4" else parts

    sizes = Checkpoint(DEVICE, shape=(8, 256, 256), ranks=1, rank=0, dtype=model.dtype)
    layer = create_layer(sizes, model.config()["quantization_config"])
    mapped = layer.quant_config.get_checkpoint_weight_mapper().apply(
        (f"{PREFIX}.{name}", t) for name, t in tensors.items()
    )
    list(layer.load_weights((name.removeprefix(f"{PREFIX}."), t) for name, t in mapped))
    layer.quant_method.process_weights_after_loading(layer)
    assert layer.quant_method.checkpoint.packed_format == _native.check_model(**FORMATS[weights].served_as)
    x, routes, ids = sizes.batch(7)
    want = reference.general_moe(x, stored("gate", "up"), stored("down"), ids, routes, fp8=in_fp8)
    reference.assert_close(forward(layer, x, routes, ids), want, 2**-3 if in_fp8 else 2**-6)


SITU = {"activation": "situ", "activation_situ_beta": 0.5, "activation_situ_linear_beta": 2.0}
MINIMAX = {"swiglu_limit": 0.5, "swiglu_alpha": 1.702, "swiglu_beta": 1.0}

# The form, the activation's fields, and vLLM's settings. The limits are low enough to be reached.
MODELS = {
    "Kimi K3": ("mxfp4", (1, 0.5, 2), {"moe": SITU}),
    "clamped": ("mxfp4", (0, 0.5), {"swiglu_limit": 0.5}),
    "MiniMax M3": (
        "modelopt nvfp4",
        (0, 0.5, 0, 1.702, 1),
        {"moe": {"activation": "swigluoai_uninterleave"}} | MINIMAX,
    ),
    "Gemma 4": ("modelopt nvfp4", (2,), {"moe": {"activation": "gelu_tanh"}}),
    "Nemotron 3": (
        "modelopt nvfp4",
        (3,),
        {"moe": {"activation": "relu2_no_mul", "experts_per_token": 22}, "ckpt_up_proj_name": None},
    ),
}


PARALLEL = {"layer": {}, "masked": all_to_all("deepep_low_latency")}


@pytest.mark.parametrize("layout", PARALLEL)
@pytest.mark.parametrize("model", MODELS)
def test_each_models_activation_is_fused(model, layout, monkeypatch):
    form, activation, options = MODELS[model]
    if layout == "masked" and "nvfp4" in form:
        if not REAL_HUMMING:
            pytest.skip("without Humming, vLLM has no backend for this")
        monkeypatch.setenv(
            "VLLM_HUMMING_MOE_GEMM_TYPE", "grouped_masked"
        )  # or it stops before chord is asked
    checkpoint = Fp4Checkpoint(form, DEVICE, activation, shape=(32, 2048, 128))
    layer = load_layer(checkpoint, config=checkpoint.config, parallel=PARALLEL[layout], **options)
    assert layer.quant_method.layout == layout
    check(layer, checkpoint)


def test_k3_runs_in_fp8_when_asked(log, monkeypatch):
    skip_unless_served("mxfp4", activations="fp8")
    monkeypatch.setenv("CHORD_FP8_ACTIVATIONS", "1")
    form, activation, options = MODELS["Kimi K3"]
    checkpoint = Fp4Checkpoint(form, DEVICE, activation, fp8=True)
    check(load_layer(checkpoint, config=checkpoint.config, **options), checkpoint)
    assert "MXFP4 MoE layers with FP8 activations" in log()[0]


def test_compressed_tensors_gets_the_fp8_rows_that_it_asks_for(log):
    """Without Humming, vLLM would run it in BF16."""
    skip_unless_served("mxfp4", activations="fp8")
    checkpoint = Fp4Checkpoint("compressed mxfp4", DEVICE, fp8=REAL_HUMMING)
    layer = load_layer(checkpoint, config=with_inputs(checkpoint.config, num_bits=8, group_size=128))
    assert type(layer.quant_method.loader).__name__ == "CompressedTensorsW4A8Mxfp4MoEMethod"
    assert ("with FP8 activations" in log()[0]) == REAL_HUMMING
    check(layer, checkpoint)


def test_masked_gemms_get_the_row_estimate_and_batch_invariance(monkeypatch, log):
    from vllm.forward_context import override_forward_context

    checkpoint, calls = Fp4Checkpoint("mxfp4", DEVICE), spy(monkeypatch, "masked")
    layer = load_layer(checkpoint, config=checkpoint.config, parallel=PARALLEL["masked"])
    assert "is serving masked MXFP4 MoE layers" in log()[0]
    monkeypatch.setenv("VLLM_BATCH_INVARIANT", "1")
    ranks = SimpleNamespace(num_tokens_across_dp_cpu=torch.tensor([7, 34]))
    with override_forward_context(SimpleNamespace(dp_metadata=ranks)):
        check(layer, checkpoint, sizes=[7])
    assert [call[-4:-2] for call in calls] == [(11, True)] * 2  # 41 tokens of 8 routes, over 32 experts


def test_sizes_that_vllm_pads_give_the_same_result():
    checkpoint = Fp4Checkpoint("mxfp4", DEVICE, shape=(32, 256, 96))
    layer = load_layer(checkpoint, config=checkpoint.config)
    assert layer.moe_config.intermediate_size_per_partition > 96
    check(layer, checkpoint)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("mode", ["layerwise", "direct"])
def test_a_reload_keeps_the_addresses(mode, form, monkeypatch):
    old, new = (Fp4Checkpoint(form, DEVICE, seed=seed) for seed in (0, 5))
    check_reload(create_layer(old, old.config), Fp4Checkpoint.tensors, old, new, mode, monkeypatch)


def test_a_nan_scale_gives_vllm_its_layer_back(log):
    checkpoint = Fp4Checkpoint("mxfp4", DEVICE)
    checkpoint.w2[1][3, 2, 1] = 255
    layer = create_layer(checkpoint, checkpoint.config)
    fill(layer, checkpoint.tensors())
    layer.quant_method.loader.process_weights_after_loading = refuse_to_process
    with pytest.raises(HandedBack):
        layer.quant_method.process_weights_after_loading(layer)
    assert "scales[3, 2, 1] is 255" in log()[0]
    assert torch.equal(layer.w13_weight, checkpoint.w13[0].view(torch.uint8))
    assert torch.equal(layer.w13_weight_scale, checkpoint.w13[1])


DECLINED = {
    "exact GELU": ("modelopt nvfp4", {"moe": {"activation": "gelu"}}, "does not have its activation, gelu"),
    "SiTU with no bound on the up": ("mxfp4", {"moe": SITU | {"activation_situ_linear_beta": None}}, "situ"),
    "an alpha that SiLU may ignore": ("mxfp4", {"swiglu_limit": 7.0, "swiglu_alpha": 2.0}, "its activation"),
    "a bias": ("mxfp4", {"moe": {"has_bias": True}}, "a bias"),
    "Marlin by name": ("mxfp4", {"moe": {"moe_backend": "marlin"}}, "backend marlin was asked for"),
    "a SwiGLU for alternating rows": ("mxfp4", {"moe": {"activation": "swigluoai"}}, "activation, swigluoai"),
}


@pytest.mark.parametrize("case", DECLINED)
def test_with_no_flag_chord_declines(case, log, monkeypatch):
    form, options, reason = DECLINED[case]
    assert_declined(options | {"config": FORMS[form][0]}, reason, log, monkeypatch)


@pytest.mark.parametrize("form", FORMS)
def test_a_build_with_no_fp4_kernels_leaves_the_layer_as_it_was(form, log, monkeypatch):
    def refuse(**model):
        raise ValueError(f"this build of chord leaves out {model['weights']}")

    monkeypatch.setattr(_native, "check_model", refuse)
    assert_declined({"config": FORMS[form][0]}, f"leaves out {FORMS[form][1]}", log, monkeypatch)
