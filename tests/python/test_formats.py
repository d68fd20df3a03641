"""The formats of weights, biases and activations."""

import dataclasses
import functools
import math

import pytest
import torch
from torch._subclasses import FakeTensorMode

import chord_kernels as chord
import reference
from chord_kernels import _native
from chord_kernels.activations import gelu, relu2, silu, situ
from each_format import Format
from installed import has_general_kernels, skip_unless_served

# Each with its fields for the reference. The limits are low enough to be reached.
ACTIVATIONS = {
    "silu": (silu(), {}),
    "clamped": (silu(limit=1, alpha=1.702, offset=1), {"limit": 1, "alpha": 1.702, "offset": 1}),
    "situ": (situ(0.5, 2), {"function": 1, "limit": 0.5, "up_limit": 2}),
    "gelu": (gelu(), {"function": 2}),
    "relu2": (relu2(), {"function": 3}),
}


@pytest.mark.gpu
@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_a_layer_with_biases_matches_pytorch(format, name, interleaved):
    if not has_general_kernels(**dataclasses.asdict(format)):
        pytest.skip(f"this build leaves out the general kernels of {format.name}")
    torch.manual_seed(0)
    activation, fields = ACTIVATIONS[name]
    experts, hidden, width = 40, format.k_from(1056), format.k_from(288)
    n = 2 * width if activation.has_gate else width
    interleaved &= activation.has_gate
    sources = format.source(experts, n, hidden, seed=n), format.source(experts, hidden, width, seed=hidden)
    first, second = (reference.dequantised(*source) for source in sources)
    bias13, bias2 = (torch.randn(experts, size, device="cuda").bfloat16() / 4 for size in (n, hidden))
    w13 = format.pack(sources[0], bias=bias13, activation=activation, interleaved=interleaved)
    w2 = format.pack(sources[1], bias=bias2)
    rounded = reference.in_fp8 if format.fp8 else torch.Tensor.float
    for tokens, top_k in [(2, 32), (50, 22)]:
        x = torch.randn(tokens, hidden, device="cuda").to(format.dtype)
        scores, ids = torch.rand(tokens, experts, device="cuda").topk(top_k)
        sums = torch.einsum("tk,enk->etn", rounded(x), first) + bias13[:, None]
        if interleaved:
            sums = torch.cat([sums[..., ::2], sums[..., 1::2]], -1)
        between = reference.activated(sums, **fields).to(format.dtype).contiguous()
        outputs = (rounded(between) @ second.mT + bias2[:, None]).to(format.dtype)
        want = (outputs[ids, torch.arange(tokens)[:, None]] * scores[..., None]).sum(1)
        format.check_layer(chord.moe(x, w13, w2, ids, scores), want, 2**-6)
        counts, x = torch.full((experts,), tokens, dtype=torch.int32, device="cuda"), x.repeat(experts, 1)
        x, x_scale = format.quantised(x)
        format.check_gemm(chord.masked(x, w13, counts, x_scale=x_scale), between.flatten(0, 1))


@pytest.mark.parametrize(
    ("weights", "bytes_per_channel"), [("mxfp4", 128 + 8 + 4), ("nvfp4", 128 + 16 + 4 + 4)]
)
def test_a_packed_weight_carries_all_that_it_needs(weights, bytes_per_channel):
    source = Format(weights).source(2, 512, 256, device="cpu")
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        fake = functools.partial(Format(weights).pack, [*map(mode.from_tensor, source)])
        w = fake(bias=torch.empty(2, 512), activation=situ())
        assert w.data.shape == (2, 512 * bytes_per_channel)
        assert (w.format, w.activation, w.has_bias, w.columns) == (weights, situ(4, 25), True, 256)
        assert fake(activation=relu2()).columns == 512
        plain = fake(activation=silu(limit=math.inf))
        assert (plain.gated, plain.activation) == (True, None)


@pytest.mark.parametrize(("zeros", "activations", "most"), [(False, "bf16", 4.15), (True, "fp16", 4.26)])
def test_groups_of_128_store_each_scale_once(zeros, activations, most):
    model = {"activations": activations, "zero_points": zeros, "group_size": 128}
    skip_unless_served(**model)
    if "g128" not in _native.check_model("int4", **model):
        pytest.skip("this build leaves the format out, and repeats the scales")
    with FakeTensorMode():
        scale = torch.empty(2, 512, 16, dtype=torch.float16 if activations == "fp16" else torch.bfloat16)
        points = torch.empty_like(scale, dtype=torch.uint8) if zeros else None
        w = chord.pack_w4a16(torch.empty(2, 512, 256, dtype=torch.int32), scale, packed=True, zeros=points)
    assert 4 < 8 * w.data.shape[1] / (512 * 2048) <= most


def test_a_weights_format_is_not_guessed_from_its_bytes():
    with pytest.raises(TypeError, match="format"):
        chord.PackedWeight(torch.zeros(2, 16896, dtype=torch.uint8), 256, 128)


@pytest.mark.parametrize("dynamic", [True, None])
def test_a_compiled_call_follows_each_weights_activation(dynamic, monkeypatch):
    launched = []
    monkeypatch.setattr(
        torch.ops.chord.masked.default, "_op", lambda *arguments: launched.append(arguments[6:13])
    )
    torch.compiler.reset()
    compiled = torch.compile(chord.masked, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    for limit in (7, 10):
        w = chord.PackedWeight(
            torch.zeros(2, 1), 16, 32, True, format="nvfp4", activation=silu(limit, offset=-1), has_bias=True
        )
        compiled(torch.zeros(4, 32), w, torch.zeros(2))
        assert launched[-1] == ("nvfp4", True, 0, limit, 0, 0, -1)


@pytest.mark.parametrize(
    ("make", "error", "text"),
    [
        (lambda: silu(limit=0), ValueError, "limit is 0, but must be positive"),
        (lambda: silu(limit=1e-60), ValueError, "limit is 1e-60"),
        (lambda: silu(alpha=0), ValueError, "alpha is 0"),
        (lambda: silu(offset=math.nan), ValueError, "offset is nan"),
        (lambda: silu(limit="7"), TypeError, "limit must be a number, not str"),
        (lambda: situ(up_limit=math.inf), ValueError, "up_limit is inf"),
    ],
)
def test_a_bad_number_in_an_activation_is_named(make, error, text):
    with pytest.raises(error, match=text):
        make()


@pytest.mark.skipif(has_general_kernels("int4"), reason="this build has the general kernels of INT4")
def test_kernels_that_the_build_leaves_out_are_refused_with_the_remedy():
    with pytest.raises(ValueError, match="leaves out INT4 with a bias: add int4 to CHORD_GENERAL_KERNELS"):
        _native.check_model(bias=True)
