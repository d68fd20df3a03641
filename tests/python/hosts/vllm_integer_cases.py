"""vLLM's own loaders of INT4 with zero points, in FP16, against PyTorch."""

import pytest
import torch

import reference
from hosts.checkpoint import Checkpoint, auto_round_config, awq_config, gptq_config, quantization_config
from hosts.environment import DEVICE
from hosts.vllm_layers import all_to_all, check, create_layer, fill, forward, held_bytes
from hosts.vllm_life_cases import check_reload
from installed import skip_unless_served

pytestmark = pytest.mark.usefixtures("wna16_rank")

# The config, the flag, vLLM's method and the tensors.
FORMS = {
    "AWQ": (awq_config(), None, "AutoAWQMoEMethod", Checkpoint.awq_tensors),
    "AWQ as WNA16": (awq_config(), "moe_wna16", "MoeWNA16Method", Checkpoint.awq_tensors),
    "GPTQ as WNA16": (gptq_config(sym=False), "moe_wna16", "MoeWNA16Method", Checkpoint.gptq_tensors),
    **{
        f"GPTQ's second {key} as WNA16": (
            gptq_config(sym=False, **{key: "gptq_v2"}),
            "moe_wna16",
            "MoeWNA16Method",
            lambda checkpoint: checkpoint.gptq_tensors(offset=0),
        )
        for key in ("checkpoint_format", "format")
    },
    "AutoRound as AWQ": (
        auto_round_config("auto_awq", False),
        None,
        "AutoAWQMoEMethod",
        Checkpoint.awq_tensors,
    ),
    "AutoRound as GPTQ, in WNA16": (
        auto_round_config("auto_gptq", False),
        None,
        "MoeWNA16Method",
        Checkpoint.gptq_tensors,
    ),
    "compressed-tensors": (
        quantization_config(symmetric=False, group_size=128),
        None,
        "CompressedTensorsWNA16MoEMethod",
        Checkpoint.tensors,
    ),
}


def checkpoint_in(form, **options):
    skip_unless_served(activations="fp16", zero_points=True, group_size=128)
    options = {"shape": (32, 512, 256), "group": 128, "dtype": torch.float16, "zeros": True} | options
    if "WNA16" in form:  # vLLM's loader for it fails on zero points under expert parallelism
        options |= {"shape": (8, 512, 256), "ranks": 1, "rank": 0}
    return Checkpoint(DEVICE, **options)


def load(form, checkpoint, **options):
    config, flag, _, tensors = FORMS[form]
    layer = create_layer(checkpoint, config, flag, **options)
    fill(layer, tensors(checkpoint))
    before = held_bytes(layer)
    layer.quant_method.process_weights_after_loading(layer)
    assert held_bytes(layer) <= before
    return layer


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_served_fused(form, log):
    checkpoint = checkpoint_in(form)
    layer = load(form, checkpoint)
    assert type(layer.quant_method.loader).__name__ == FORMS[form][2]
    (line,) = log()
    assert "is serving fused INT4-ZEROS-G128-FP16 MoE layers" in line
    check(layer, checkpoint)


def test_symmetric_auto_round_is_served_fused(log):
    checkpoint = Checkpoint(DEVICE, shape=(32, 512, 256), group=128)
    layer = create_layer(checkpoint, auto_round_config("auto_gptq", True))
    fill(layer, checkpoint.gptq_tensors())
    layer.quant_method.process_weights_after_loading(layer)
    assert "is serving fused" in log()[0]
    check(layer, checkpoint)


def test_the_tests_awq_words_are_vllms():
    from vllm.model_executor.layers.quantization.utils.quant_utils import awq_pack

    checkpoint = Checkpoint(DEVICE, shape=(8, 256, 128), group=128, zeros=True)
    codes = reference.codes_of(checkpoint.w13[0][0, :128]).T
    assert torch.equal(next(checkpoint.awq_tensors())[-1], awq_pack(codes, 4, *codes.shape))


def test_awq_runs_as_masked_gemms_under_deepep():
    checkpoint = checkpoint_in("AWQ")
    layer = load("AWQ", checkpoint, parallel=all_to_all("deepep_low_latency"))
    assert layer.quant_method.layout == "masked"
    check(layer, checkpoint)


@pytest.mark.parametrize("form", ["AWQ", "compressed-tensors"])
def test_tensor_parallel_shards_sum_to_the_layer(form):
    checkpoint = checkpoint_in(form, shape=(8, 512, 256), ranks=1, rank=0)
    batch = checkpoint.batch(19)
    shards = (load(form, checkpoint, parallel={"tp_size": 2, "tp_rank": rank}) for rank in range(2))
    checkpoint.check(sum(forward(shard, *batch).float() for shard in shards), *batch)


@pytest.mark.parametrize("form", ["AWQ", "compressed-tensors"])
@pytest.mark.parametrize("mode", ["layerwise", "direct"])
def test_a_reload_keeps_the_addresses(mode, form, monkeypatch):
    config, *_, tensors = FORMS[form]
    old, new = (checkpoint_in(form, seed=seed) for seed in (0, 5))
    check_reload(create_layer(old, config), tensors, old, new, mode, monkeypatch)
