"""INT4 with FP8 rows through vLLM's own loaders, against PyTorch."""

import pytest
import torch

import reference
from hosts.checkpoint import PREFIX, Checkpoint, quantization_config
from hosts.environment import DEVICE
from hosts.int4_fp8_checkpoint import ASKING, Int4Fp8Checkpoint
from hosts.vllm_layers import all_to_all, check, create_layer, fill, forward, load_layer
from hosts.vllm_life_cases import check_reload
from installed import skip_unless_served

PROJECTIONS = {"w1": "gate_proj", "w3": "up_proj", "w2": "down_proj"}


def load(model, **options):
    """The tensors go by a checkpoint's names through the config's own mapper."""
    if model.form == "w4afp8":
        pytest.importorskip("vllm.model_executor.layers.quantization.w4afp8")  # new in 0.36
    layer = create_layer(model, model.config, **options)
    mapper = layer.quant_config.get_checkpoint_weight_mapper()
    for name, shard, expert, tensor in model.tensors():
        prefix, part = name.split("_", 1)
        for mapped, value in mapper.apply([(f"{PREFIX}.{expert}.{PROJECTIONS[shard]}.{part}", tensor)]):
            fill(layer, [(f"{prefix}_{mapped.rsplit('.', 1)[1]}", shard, expert, value)])
    layer.quant_method.process_weights_after_loading(layer)
    return layer


@pytest.mark.parametrize("form", ASKING)
def test_a_checkpoint_that_asks_for_fp8_gets_it(form, log):
    model = Int4Fp8Checkpoint(form)
    check(load(model), model)
    (line,) = log()
    assert "is serving fused INT4-G128 MoE layers with FP8 activations" in line


@pytest.mark.parametrize("form", ASKING)
def test_tensor_parallel_shards_sum_nearly_to_the_layer(form):
    """Each shard scales its own part of a row between the GEMMs."""
    model = Int4Fp8Checkpoint(form, shape=(8, 512, 512), ranks=1, rank=0)
    x, weights, ids = model.batch(19)
    shards = (load(model, parallel={"tp_size": 2, "tp_rank": rank}) for rank in range(2))
    total = sum(forward(shard, x, weights, ids).float() for shard in shards)
    reference.assert_rows_close(total, reference.moe(x, model.w13, model.w2, ids, weights), 2**-3)


@pytest.mark.parametrize("backend", [None, "deepep_low_latency", "deepep_high_throughput", "nixl_ep"])
def test_kimi_runs_in_fp8_when_all_is_asked(backend, log, monkeypatch):
    monkeypatch.setenv("CHORD_FP8_ACTIVATIONS", "all")
    model = Int4Fp8Checkpoint("kimi")
    layer = load(model, parallel=all_to_all(backend) if backend else ())
    assert "MoE layers with FP8 activations" in log()[0]
    x, weights, ids = model.batch(19)
    exact = reference.moe(x, model.w13, model.w2, model.local_ids(ids), weights)
    reference.assert_rows_close(forward(layer, x, weights, ids), exact, 2**-3)  # DeepEP has scales of its own
    if backend is None:
        check(layer, model)


@pytest.mark.parametrize(
    ("value", "width", "zeros"), [("1", 128, False), ("all", 96, False), ("all", 128, True)]
)
def test_int4_stays_exact_unless_all_is_asked_and_the_layer_can(value, width, zeros, log, monkeypatch):
    skip_unless_served(zero_points=zeros)
    monkeypatch.setenv("CHORD_FP8_ACTIVATIONS", value)
    model = Checkpoint(DEVICE, shape=(32, 256, width), zeros=zeros)
    check(load_layer(model, config=quantization_config(symmetric=not zeros)), model)
    (line,) = log()
    assert "is serving fused" in line
    assert "FP8" not in line


@pytest.mark.parametrize("mode", ["layerwise", "direct"])
def test_a_reload_may_bring_the_code_minus_eight(mode, monkeypatch):
    torch.manual_seed(0)
    old, new = (Int4Fp8Checkpoint("compressed-tensors", least_code=least, seed=least) for least in (1, 0))
    check_reload(create_layer(old, old.config), Int4Fp8Checkpoint.tensors, old, new, mode, monkeypatch)
