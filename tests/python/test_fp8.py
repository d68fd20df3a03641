"""FP8 rows on a GPU: how exact their products are, and what a bad row does."""

import math

import pytest
import torch

import chord_kernels as chord
import reference
from each_format import FORMATS

IN_FP8 = [format for format in FORMATS if format.fp8]
pytestmark = [
    pytest.mark.gpu,
    pytest.mark.parametrize("format", IN_FP8, indirect=True, ids=lambda each: each.name),
]


def longest(format):
    return 8192 if format.weights == "int4" else 16384


def weights(format, experts, n, k, **keywords):
    source = format.source(experts, n, k, seed=n)
    return format.pack(source, **keywords), source


@pytest.mark.parametrize("outlier", [1, 10_000])
@pytest.mark.parametrize("rows", [3, 300])
def test_a_rows_error_against_fp64_is_small(format, rows, outlier):
    torch.manual_seed(0)
    w, source = weights(format, 1, 1024, 7168)
    x = torch.randn(rows, 7168, device="cuda")
    x[:, ::1000] *= outlier
    x, x_scale = chord.quantize_rows(x.bfloat16(), weight=w)
    got = chord.masked(x, w, torch.tensor([rows], dtype=torch.int32, device="cuda"), x_scale=x_scale)
    want = reference.values_of(x, x_scale).double() @ reference.dequantised(*source)[0].double().T
    assert ((got - want).norm(dim=1) / want.norm(dim=1)).max() < 4e-3


def in_each_layout(x, x_scale, w, **options):
    rows = len(x)

    def ints(values):
        return torch.tensor(values, dtype=torch.int32, device="cuda")

    options["x_scale"] = x_scale
    yield chord.masked(x, w, ints([rows]), **options)
    yield chord.contiguous(x, w, ints([0] * rows), **options)
    yield chord.indexed(
        x, w, ints(range(rows)), ints([0] * (rows // 8)), ints([rows]), 1, block_m=8, **options
    )


def rows_along(channels, cosine):
    """Row i is at this cosine to channel i. At None, it has only the signs of that channel's weights."""
    noise = torch.randn_like(channels)
    if cosine is None:
        return noise.abs() * channels.sign()
    return cosine * channels / channels.square().mean(1, keepdim=True).sqrt() + (1 - cosine**2) ** 0.5 * noise


@pytest.mark.parametrize("k", [512, 768, 1024, 1152, 2048, 3072, 3584, 4096, 7168, 8192, 12288, 16384])
@pytest.mark.parametrize(("cosine", "limit"), [(0.5, 0.003), (None, 0.015)], ids=["firing", "one sign"])
def test_large_sums_do_not_come_out_low(format, cosine, limit, k, record_property):
    """With few channels K is split among the SMs, unless the call is batch-invariant."""
    if k > longest(format):
        pytest.skip("the format refuses so long a row")
    torch.manual_seed(0)
    w, source = weights(format, 1, 1472, k)
    channels = reference.dequantised(*source)[0]
    losses = []
    for rows in (32, 56, 1472):
        x, x_scale = chord.quantize_rows(rows_along(channels[:rows], cosine).bfloat16(), weight=w)
        want = (reference.values_of(x, x_scale).double() * channels[:rows].double()).sum(1)
        for batch_invariant in (False, True):
            for got in in_each_layout(x, x_scale, w, batch_invariant=batch_invariant):
                losses.append(abs((1 - got.diagonal() / want).mean().item()))
    record_property("loss", max(losses))
    assert max(losses) < limit


@pytest.mark.parametrize("k", [2048, 7168, 16384])
def test_the_layers_sums_do_not_come_out_low(format, k):
    """The second GEMM has one sign throughout, since ReLU squared has, and so have these weights."""
    torch.manual_seed(0)
    k = min(k, longest(format))
    w13, first = weights(format, 1, k, 256, activation=chord.activations.relu2())
    words, scale = format.source(1, 256, k)
    second = words & 0x77777777, scale
    w2 = format.pack(second)
    x = torch.randn(300, 256, device="cuda").bfloat16()
    ids, shares = torch.zeros(300, 1, dtype=torch.int32, device="cuda"), torch.ones(300, 1, device="cuda")
    want = reference.general_moe(x, first, second, ids, shares, (3,), fp8=True).double()
    for batch_invariant in (False, True):
        got = chord.moe(x, w13, w2, ids, shares, batch_invariant=batch_invariant)
        assert abs((got / want).mean() - 1) < 0.015


def test_a_rows_bits_do_not_depend_on_where_its_high_parts_wait(format):
    torch.manual_seed(0)
    k = min(8320, longest(format))
    w, _ = weights(format, 1, 1024, k)
    x, x_scale = chord.quantize_rows(torch.randn(368, k, device="cuda").abs().bfloat16(), weight=w)
    whole, *others = (
        chord.masked(x, w, count, x_scale=x_scale, batch_invariant=True, expected_m=rows)[:rows]
        for rows in (368, 144, 136, 56, 32, 1)
        for count in [torch.tensor([rows], dtype=torch.int32, device="cuda")]
    )
    assert all(torch.equal(part, whole[: len(part)]) for part in others)


def test_longer_sums_are_refused(format):
    with pytest.raises(ValueError, match=f"FP8 rows may have at most {longest(format)} values"):
        weights(format, 1, 8, longest(format) + 128)


@pytest.mark.parametrize("group", [None, 128])
def test_the_layer_takes_rows_that_are_already_fp8(format, group):
    torch.manual_seed(0)
    (w13, first), (w2, second) = weights(format, 8, 512, 1024, gated=True), weights(format, 8, 1024, 256)
    x, x_scale = reference.quantised(torch.randn(70, 1024, device="cuda"), group)
    shares, ids = torch.rand(70, 8, device="cuda").topk(2)
    x = reference.reordered(x) if format.reorders and group is None else x
    want = reference.moe(reference.values_of(x, x_scale), first, second, ids, shares, fp8=True)
    reference.assert_rows_close(chord.moe(x, w13, w2, ids, shares, x_scale=x_scale), want, 2**-4)


def test_the_layer_takes_deepeps_scales_by_columns(format):
    torch.manual_seed(0)
    (w13, _), (w2, _) = weights(format, 8, 512, 1024, gated=True), weights(format, 8, 1024, 256)
    x, by_rows = reference.quantised(torch.randn(70, 1024, device="cuda"), 128)
    logits = torch.rand(70, 8, device="cuda")
    shares, ids = logits.topk(2)
    for layer, routing in (chord.moe, (ids, shares)), (chord.moe_from_logits, (logits, 2)):
        got = layer(x, w13, w2, *routing, x_scale=by_rows.T.contiguous().T)
        assert torch.equal(got, layer(x, w13, w2, *routing, x_scale=by_rows))


@pytest.mark.parametrize("value", [0, math.inf, math.nan])
def test_a_bad_row_spoils_no_other(format, value):
    torch.manual_seed(0)
    (w13, _), (w2, _) = weights(format, 4, 512, 1024, gated=True), weights(format, 4, 1024, 256)
    x = torch.randn(40, 1024, device="cuda").bfloat16()
    shares, ids = torch.rand(40, 4, device="cuda").topk(2)
    clean = chord.moe(x, w13, w2, ids, shares, batch_invariant=True)
    x[0] = value
    spoilt = chord.moe(x, w13, w2, ids, shares, batch_invariant=True)
    assert torch.equal(spoilt[1:], clean[1:])
    assert (spoilt[0] == 0).all() if value == 0 else not spoilt[0].isfinite().any()


def test_a_gemm_takes_rows_with_a_scale_for_each_128_in_their_own_order(format):
    torch.manual_seed(0)
    w, source = weights(format, 1, 256, 1024)
    x, x_scale = reference.quantised(torch.randn(40, 1024, device="cuda"), 128)
    values = reference.values_of(*reference.requantised(x, x_scale))
    want = reference.gemm(values, *source, torch.zeros(40, dtype=torch.int32, device="cuda"))
    for got in in_each_layout(x, x_scale, w):
        reference.assert_rows_close(got, want, 2**-6)


def test_a_graph_follows_weights_that_are_packed_again_with_other_codes(format):
    """In INT4, the two experts need different tables."""
    source, x, scales = format.source(2, 256, 512), format.rows(16, 512), format.row_scales(16)
    w, experts = format.pack(source), torch.arange(16, dtype=torch.int32, device="cuda") // 8
    chord.contiguous(x, w, experts, x_scale=scales)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        got = chord.contiguous(x, w, experts, x_scale=scales)
    swapped = [part.flip(0) for part in source]
    format.pack(swapped, outputs=w.data)
    graph.replay()
    format.check_gemm(got, format.gemm(x, swapped, experts))
