"""Tracers record the operators or refuse them. Without a GPU, a launch says that it needs one."""

import contextlib

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import chord_kernels as chord
from chord_kernels import _native
from each_format import Format

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
KIMIS = Format()


def weight(format, experts, n, k, gated=False):
    if DEVICE == "cuda":
        return format.pack(format.source(experts, n, k), gated=gated)
    return chord.PackedWeight(
        torch.zeros(experts, _native.packed_bytes(1, n, k), dtype=torch.uint8), n, k, gated, format="int4"
    )


def layer_arguments(experts=4, hidden=256, width=128, tokens=5, format=KIMIS):
    weights, ids = torch.rand(tokens, experts, device=DEVICE).topk(2)
    x = torch.randn(tokens, hidden, device=DEVICE).to(format.dtype)
    w13, w2 = weight(format, experts, 2 * width, hidden, gated=True), weight(format, experts, hidden, width)
    return x, w13, w2, ids, weights


def assert_launches(traced, eager, *arguments):
    lacks_gpu = pytest.raises(ValueError, match="must be on a GPU")
    with contextlib.nullcontext() if DEVICE == "cuda" else lacks_gpu:
        assert torch.equal(traced(*arguments), eager(*arguments))


def assert_make_fx_records(arguments, **options):
    x, *others = arguments

    def layer(x):
        return chord.moe(x, *others)

    traced = make_fx(layer, **options)(x)
    assert "chord.moe" in traced.code
    assert_launches(traced, layer, torch.randn_like(x))


@pytest.mark.gpu
@pytest.mark.parametrize("pre_dispatch", [False, True])
def test_make_fx_records_the_launch(pre_dispatch, format):
    assert_make_fx_records(layer_arguments(format=format), pre_dispatch=pre_dispatch)


def test_make_fx_records_the_launch_on_fake_tensors():
    assert_make_fx_records(layer_arguments(), tracing_mode="fake", _allow_non_fake_inputs=True)


def test_a_dispatch_mode_sees_the_launch():
    class Recorder(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
            seen.append(str(function))
            return None if "chord" in seen[-1] else function(*arguments, **keywords)

    seen, arguments = [], layer_arguments()
    with Recorder():
        chord.moe(*arguments)
    assert "chord.moe.default" in seen


@pytest.mark.filterwarnings("ignore")
def test_jit_trace_is_refused():
    x, *others = layer_arguments()
    with pytest.raises(RuntimeError, match=r"torch\.jit\.trace cannot record"):
        torch.jit.trace(lambda x: chord.moe(x, *others), x)


@pytest.mark.parametrize("dynamic", [True, None])
def test_inductor_compiles_the_layer_for_two_shapes(dynamic):
    torch.compiler.reset()
    compiled = torch.compile(chord.moe, fullgraph=True, dynamic=dynamic)
    for shape in ((4, 256, 128, 5), (6, 512, 64, 9)):
        assert_launches(compiled, chord.moe, *layer_arguments(*shape))


@pytest.mark.parametrize("dynamic", [True, False])
def test_the_block_size_compiles_in_one_graph(dynamic):
    torch.compiler.reset()
    compiled = torch.compile(
        lambda x, w: x + chord.indexed_block_m(w, len(x), 8), fullgraph=True, dynamic=dynamic, backend="eager"
    )
    for experts, tokens in ((48, 8), (48, 4096), (384, 4096)):
        w = chord.PackedWeight(torch.zeros(experts, 1), 8, 32, format="int4")
        assert compiled(torch.zeros(tokens), w)[0] == _native.indexed_block_size(experts, tokens * 8)
