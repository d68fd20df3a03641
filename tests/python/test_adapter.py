"""`moe_with_adapter` on a GPU, with PyTorch in the place of LoRA's kernels."""

import dataclasses

import pytest
import torch

import chord_kernels as chord
import reference
from each_format import Format
from installed import has_general_kernels

pytestmark = pytest.mark.gpu

EXPERTS, TOP_K = 6, 3
ACTIVATIONS = {
    "silu": (chord.activations.silu(), ()),
    "gpt-oss": (chord.activations.silu(1, 1.702, 1), (0, 1, 0, 1.702, 1)),
    "relu2": (chord.activations.relu2(), (3,)),
}


class Layer:
    def __init__(self, format, name):
        torch.manual_seed(0)
        (activation, self.fields), self.interleaved = ACTIVATIONS[name], name == "gpt-oss"
        if name != "silu" and not has_general_kernels(**dataclasses.asdict(format)):
            pytest.skip(f"this build leaves out the general kernels of {format.name}")
        hidden, width = format.k_from(416), format.k_from(288)
        shapes = ((1 + activation.has_gate) * width, hidden), (hidden, width)
        self.dtype, self.sources = (
            format.dtype,
            [format.source(EXPERTS, *shape, shape[0]) for shape in shapes],
        )
        self.biases = [
            torch.randn(EXPERTS, n, device="cuda") / 4 if self.interleaved else None for n, _ in shapes
        ]
        self.w13 = format.pack(self.sources[0], activation=activation, bias=self.biases[0])
        self.w2 = format.pack(self.sources[1], bias=self.biases[1])
        self.changes = [torch.randn(n, k, device="cuda") / k**0.5 for n, k in shapes]
        self.map = torch.tensor([3, -1, 0, 5, 1, -1, 2, 4], device="cuda")

    def batch(self, tokens):
        weights, ids = torch.rand(tokens, len(self.map), device="cuda").topk(TOP_K)
        return torch.randn(tokens, self.w13.k, device="cuda").to(self.dtype), ids, weights

    def add_to_outputs(self, outputs, activations, factors):
        outputs += activations.float() @ self.changes[1].T * factors[..., None]

    def __call__(self, x, ids, weights):
        added = (x.float() @ self.changes[0].T).to(x.dtype)
        added = torch.stack(added.chunk(2, -1), -1).flatten(-2) if self.interleaved else added
        return chord.moe_with_adapter(
            x, self.w13, self.w2, ids, weights, self.map, interleaved=self.interleaved,
            gate_up_add=added[:, None].repeat(1, TOP_K, 1), add_to_outputs=self.add_to_outputs,
        )  # fmt: skip

    def check(self, out, x, ids, weights):
        def products(projection, rows):
            return rows @ self.changes[projection].T

        want = reference.adapted_moe(
            x, *self.sources, self.map[ids], weights, products, self.fields, self.biases
        )
        reference.assert_rows_close(out, want, 2**-6)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_each_format_matches_pytorch_or_is_refused(format, name):
    layer = Layer(format, name)
    if format.fp8:
        with pytest.raises(ValueError, match="an adapter needs weights for 16-bit rows"):
            layer(*layer.batch(1))
        return
    for tokens in (1, 20, 700):
        batch = layer.batch(tokens)
        layer.check(layer(*batch), *batch)
    batch = layer.batch(5)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        out = layer(*batch)
    for old, new in zip(batch, layer.batch(5), strict=True):
        old.copy_(new)
    graph.replay()
    layer.check(out, *batch)


def test_the_callbacks_exception_reaches_the_caller_and_the_next_call_is_right():
    layer = Layer(Format(), "silu")
    batch = layer.batch(30)
    layer.add_to_outputs = lambda outputs, activations, factors: {}["the adapter"]
    with pytest.raises(KeyError, match="the adapter"):
        layer(*batch)
    del layer.add_to_outputs
    layer.check(layer(*batch), *batch)
