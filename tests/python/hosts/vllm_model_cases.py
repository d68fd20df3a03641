"""The models that bring their own method, config or layer class: DeepSeek V4 and gpt-oss."""

import importlib

import pytest

from chord_kernels import _native
from hosts.checkpoint import PREFIX
from hosts.environment import DEVICE
from hosts.fp4_checkpoint import Fp4Checkpoint, GptOssCheckpoint
from hosts.vllm_layers import all_to_all, check, create_layer, forward, load_layer, only_real, only_stand_in
from hosts.vllm_selection_cases import assert_declined
from installed import skip_unless_served

pytestmark = pytest.mark.usefixtures("fp4_engine")

V4S = ["deepseek_v4", "deepseek_v41"]


def v4_options(model):
    config = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}
    quantization = importlib.import_module(f"vllm.models.{model}.quant_config").DeepseekV4FP8Config
    return {"config": config, "quantization": quantization, "swiglu_limit": 0.5}


def check_v4(model, fp8=False):
    checkpoint = Fp4Checkpoint("mxfp4", DEVICE, (0, 0.5), fp8=fp8)
    layer = load_layer(checkpoint, **v4_options(model))
    assert layer.quant_method.layout == "layer"
    check(layer, checkpoint)


@only_real
@pytest.mark.parametrize("model", V4S)
def test_v4_is_served_in_fp8_as_it_asks(model, log):
    skip_unless_served("mxfp4", activations="fp8")
    check_v4(model, fp8=True)
    assert "is serving fused MXFP4 MoE layers with FP8 activations" in log()[0]


@only_real
def test_a_build_with_no_fp8_kernels_leaves_v4_to_humming(log, monkeypatch):
    check_model = _native.check_model

    def without_fp8(**model):
        if model.get("activations") == "fp8":
            raise ValueError("this build of chord leaves out FP8")
        return check_model(**model)

    monkeypatch.setattr(_native, "check_model", without_fp8)
    reason = "leaves out FP8; --quantization-config.moe.activation null keeps them in BF16"
    assert "Humming" in assert_declined(v4_options(V4S[0]), reason, log, monkeypatch)


@only_stand_in
@pytest.mark.parametrize("model", V4S)
def test_v4_is_served_where_vllm_has_no_fp8_backend(model):
    check_v4(model)


@pytest.mark.parametrize("model", V4S)
def test_v4_is_served_under_the_flag_for_bf16(model, fp4_engine):
    from vllm.config.quantization import QuantizationConfigArgs

    fp4_engine.model_config.quantization_config = QuantizationConfigArgs(moe={"activation": None})
    check_v4(model)


def gpt_oss(**ranks):
    """Its gates and ups reach the limit of 7. vLLM pads its width, and for Marlin its hidden size too."""
    return GptOssCheckpoint(DEVICE, limit=7, spreads=(6, 1), shape=(16, 320, 160), **ranks)


def gpt_oss_options(**moe):
    from vllm.model_executor.models.gpt_oss import GptOssRoutedExperts

    return {
        "config": {"quant_method": "gpt_oss_mxfp4"},
        "kind": GptOssRoutedExperts,
        "moe": {"activation": "swigluoai", "has_bias": True, **moe},
    }


def run_gpt_oss(checkpoint, batch, by_expert=True, **options):
    layer = create_layer(checkpoint, **gpt_oss_options(), **options)
    for name, stack in checkpoint.stacks("bias"):
        parameter, first = getattr(layer, name), checkpoint.rank * checkpoint.local
        shard = "gpt_oss_" + name.split("_")[0] if by_expert else None
        for expert, tensor in enumerate(stack, first) if by_expert else [(None, stack)]:
            parameter.weight_loader(parameter, tensor, f"{PREFIX}.{name}", shard, expert)
    layer.quant_method.process_weights_after_loading(layer)
    assert layer.quant_method.checkpoint.interleaved
    return forward(layer, *batch)


@pytest.mark.parametrize("by_expert", [False, True])
@pytest.mark.parametrize("parallel", [{}, all_to_all("deepep_low_latency")])
def test_gpt_oss_from_each_of_its_loaders(by_expert, parallel):
    checkpoint = gpt_oss(ranks=2)
    batch = checkpoint.batch(19)
    checkpoint.check(run_gpt_oss(checkpoint, batch, by_expert, parallel=parallel), *batch)


def test_gpt_oss_in_uneven_shards_sums_to_the_layer():
    checkpoint = gpt_oss(ranks=1, rank=0)
    batch = checkpoint.batch(19)
    shards = (run_gpt_oss(checkpoint, batch, parallel={"tp_size": 2, "tp_rank": rank}) for rank in range(2))
    checkpoint.check(sum(shard.float() for shard in shards), *batch)


def choose_backend(name, monkeypatch):
    from vllm.model_executor.layers.quantization import mxfp4

    choice = mxfp4.Mxfp4MoeBackend[name], type("TheirExperts", (), {})
    monkeypatch.setattr(mxfp4, "select_mxfp4_moe_backend", lambda _: choice)


def test_gpt_oss_leaves_triton(monkeypatch):
    choose_backend("TRITON", monkeypatch)
    assert create_layer(gpt_oss(), **gpt_oss_options()).quant_method.layout == "layer"


def test_gpt_oss_leaves_an_unmeasured_backend_only_when_asked(log, monkeypatch):
    choose_backend("FLASHINFER_CUTLASS_MXFP4_BF16", monkeypatch)
    with monkeypatch.context() as asked:
        asked.setenv("CHORD_ALLOW_UNMEASURED", "1")
        assert create_layer(gpt_oss(), **gpt_oss_options()).quant_method.layout == "layer"
    assert_declined(gpt_oss_options(), "not been measured against its backend, FLASHINFER", log, monkeypatch)


def test_alternating_rows_with_another_activation_are_declined(log, monkeypatch):
    assert_declined(gpt_oss_options(activation="silu"), "its activation, silu", log, monkeypatch)


def test_a_models_own_decode_kernels_keep_their_weights(fp4_engine, log, monkeypatch):
    fp4_engine.kernel_config.monokernel = True
    assert_declined({"config": {"quant_method": "mxfp4"}}, "--monokernel", log, monkeypatch)


def test_weights_that_are_quantised_as_they_load_are_declined(log, monkeypatch):
    from vllm.config.quantization import QuantSpec
    from vllm.model_executor.layers.quantization import mxfp4
    from vllm.model_executor.layers.quantization.online.loading import checkpoint_method
    from vllm.model_executor.layers.quantization.utils.quant_utils import kMxfp4Static

    spec = QuantSpec(weight=kMxfp4Static)
    monkeypatch.setattr(
        mxfp4.Mxfp4Config, "get_quant_method", lambda _, layer, prefix: checkpoint_method(layer, spec, None)
    )
    assert_declined({"config": {"quant_method": "mxfp4"}}, "quantised as it loads", log, monkeypatch)
