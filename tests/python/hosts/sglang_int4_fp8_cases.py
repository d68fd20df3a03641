"""INT4 with FP8 rows through SGLang's own loaders and layer, against PyTorch."""

import pytest

import reference
from hosts.int4_fp8_checkpoint import ASKING, Int4Fp8Checkpoint
from hosts.sglang_layers import check, forward, load_layer, server


@pytest.mark.parametrize("form", [*ASKING, "kimi"])
@pytest.mark.parametrize("deepep_mode", [None, "normal", "low_latency"])
def test_each_form_is_served_in_fp8(form, deepep_mode, log, monkeypatch):
    if form not in ASKING:
        monkeypatch.setenv("CHORD_FP8_ACTIVATIONS", "all")
    model = Int4Fp8Checkpoint(form)
    with server(model, **{"moe_a2a_backend": "deepep", "deepep_mode": deepep_mode} if deepep_mode else {}):
        layer = load_layer(model)
        assert [len(parameter) for parameter in layer.parameters()] == [model.local] * 2
        check(layer, model)
    assert "MoE layers with FP8 activations" in log()[0]


@pytest.mark.parametrize("form", ASKING)
def test_tensor_parallel_shards_sum_nearly_to_the_layer(form):
    """Each shard scales its own part of a row between the GEMMs."""
    model = Int4Fp8Checkpoint(form, shape=(8, 512, 512), ranks=1, rank=0)
    (x, weights, ids), total = model.batch(19), 0
    for rank in range(2):
        with server(model, tp=(2, rank)):
            total += forward(load_layer(model), x, weights, ids).float()
    reference.assert_rows_close(total, reference.moe(x, model.w13, model.w2, ids, weights), 2**-3)
