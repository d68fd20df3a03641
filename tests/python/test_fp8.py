"""FP8 rows on a GPU: how exact their products are, and what a bad row does."""

import math

import pytest
import torch

import chord_kernels as chord
import reference
from installed import is_served

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not is_served("mxfp4", activations="fp8"), reason="this build has no FP8 kernels"),
]


def weights(experts, n, k, **keywords):
    words, scale = source = reference.random_fp4_weights("mxfp4", experts, n, k, "cuda", seed=n)
    return chord.pack_mxfp4(words.view(torch.uint8), scale, fp8=True, **keywords), source


@pytest.mark.parametrize("outlier", [1, 10_000])
@pytest.mark.parametrize("rows", [3, 300])
def test_a_rows_error_against_fp64_is_small(rows, outlier):
    torch.manual_seed(0)
    w, source = weights(1, 1024, 7168)
    x = torch.randn(rows, 7168, device="cuda")
    x[:, ::1000] *= outlier
    x, x_scale = chord.quantize_rows(x.bfloat16())
    got = chord.masked(x, w, torch.tensor([rows], dtype=torch.int32, device="cuda"), x_scale=x_scale)
    want = reference.values_of(x, x_scale).double() @ reference.dequantised(*source)[0].double().T
    assert ((got - want).norm(dim=1) / want.norm(dim=1)).max() < 4e-3


def test_a_sum_of_products_with_one_sign_loses_at_most_three_percent():
    """The tensor cores' worst case: each row is a channel's own weights."""
    w, source = weights(1, 256, 2048)
    channels = reference.dequantised(*source)[0]
    x, x_scale = chord.quantize_rows(channels.bfloat16())
    counts = torch.tensor([256], dtype=torch.int32, device="cuda")
    got = chord.masked(x, w, counts, x_scale=x_scale, batch_invariant=True).diagonal()
    want = (reference.values_of(x, x_scale).double() * channels.double()).sum(1)
    assert (got / want - 1).abs().max() < 0.03


@pytest.mark.parametrize("group", [None, 128])
def test_the_layer_takes_rows_that_are_already_fp8(group):
    torch.manual_seed(0)
    (w13, first), (w2, second) = weights(8, 512, 1024, gated=True), weights(8, 1024, 256)
    x, x_scale = reference.quantised(torch.randn(70, 1024, device="cuda"), group)
    shares, ids = torch.rand(70, 8, device="cuda").topk(2)
    want = reference.moe(reference.values_of(x, x_scale), first, second, ids, shares, fp8=True)
    reference.assert_rows_close(chord.moe(x, w13, w2, ids, shares, x_scale=x_scale), want, 2**-4)


@pytest.mark.parametrize("value", [0, math.inf, math.nan])
def test_a_bad_row_spoils_no_other(value):
    torch.manual_seed(0)
    (w13, _), (w2, _) = weights(4, 512, 1024, gated=True), weights(4, 1024, 256)
    x = torch.randn(40, 1024, device="cuda").bfloat16()
    shares, ids = torch.rand(40, 4, device="cuda").topk(2)
    clean = chord.moe(x, w13, w2, ids, shares, batch_invariant=True)
    x[0] = value
    spoilt = chord.moe(x, w13, w2, ids, shares, batch_invariant=True)
    assert torch.equal(spoilt[1:], clean[1:])
    assert (spoilt[0] == 0).all() if value == 0 else not spoilt[0].isfinite().any()
