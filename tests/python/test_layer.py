"""`moe` on a GPU."""

import dataclasses

import pytest
import torch

import chord_kernels as chord
import reference

pytestmark = pytest.mark.gpu


class Model:
    def __init__(self, format, experts, hidden, width, ranks):
        self.format = format
        self.sources = format.source(experts, 2 * width, hidden, 1), format.source(experts, hidden, width, 2)
        self.w13, self.w2 = format.pack(self.sources[0], gated=True), format.pack(self.sources[1])
        self.expert_map = torch.full((experts * ranks,), -1, dtype=torch.int32, device="cuda")
        self.expert_map[-experts:] = torch.arange(experts)

    def batch(self, tokens):
        weights, ids = torch.rand(tokens, len(self.expert_map), device="cuda").topk(8)
        return torch.randn(tokens, self.w13.k, device="cuda").to(self.format.dtype), ids, weights

    def __call__(self, x, ids, weights, **options):
        return chord.moe(x, self.w13, self.w2, ids, weights, self.expert_map, **options)

    def check(self, out, x, ids, weights):
        want = reference.moe(x, *self.sources, self.expert_map[ids], weights, self.format.fp8)
        self.format.check_layer(out, want)


@pytest.fixture(scope="module")
def model(format):
    torch.manual_seed(0)
    return Model(format, 6, format.k_from(1056), format.k_from(288), 2)


@pytest.mark.parametrize("shape", [(48, 7168, 2048, 8), (384, 7168, 256, 1)], ids=["ep8", "tp8"])
def test_kimis_shapes_match_pytorch(shape, format):
    torch.manual_seed(0)
    kimi = Model(format, *shape)
    for tokens in (1, 8, 9, 1024):
        batch = kimi.batch(tokens)
        kimi.check(kimi(*batch), *batch)


def test_types_of_ids_and_the_map_do_not_change_the_bits(model):
    x, ids, weights = model.batch(20)
    weights, local = weights.bfloat16(), model.expert_map[ids]
    expected = model(x, ids, weights.float(), batch_invariant=True)
    for routing in [(ids.int(), weights, model.expert_map.long()), (local, weights)]:
        assert torch.equal(chord.moe(x, model.w13, model.w2, *routing, batch_invariant=True), expected)


def test_no_tokens_and_output_in_place(model):
    assert model(*model.batch(0)).shape == (0, model.w13.k)
    x, ids, weights = model.batch(20)
    expected = model(x, ids, weights)
    assert torch.equal(model(x, ids, weights, outputs=x), expected)


@pytest.mark.parametrize("tokens", [3, 100])
def test_graphs_and_torch_compile(tokens, model):
    batch, later = model.batch(tokens), model.batch(tokens)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        out = model(*batch)
    for buffer, value in zip(batch, later, strict=True):
        buffer.copy_(value)
    graph.replay()
    model.check(out, *later)
    torch.compiler.reset()
    assert torch.equal(torch.compile(model, fullgraph=True, backend="aot_eager")(*later), out)


def test_a_gemm_on_gated_weights_gives_the_activation(format, model):
    x = format.rows(12, model.w13.k)
    experts = torch.arange(12, dtype=torch.int32, device="cuda") // 2
    expected = reference.silu_mul(format.gemm(x, model.sources[0], experts))
    format.check_layer(chord.contiguous(x, model.w13, experts, x_scale=format.row_scales(12)), expected)


def test_a_bad_argument_is_named_and_nothing_is_launched(model):
    x, ids, weights = model.batch(4)
    out = torch.zeros_like(x)
    good = {"x": x, "w13": model.w13, "w2": model.w2, "topk_ids": ids, "topk_weights": weights}
    for change, text in [
        ({"w2": dataclasses.replace(model.w2, data=model.w2.data.cpu())}, "w2 is on cpu"),
        ({"expert_map": model.expert_map.cpu()}, "expert_map is on cpu"),
        ({"topk_ids": ids[1:]}, "topk_ids has shape"),
    ]:
        with pytest.raises(ValueError, match=text):
            chord.moe(**good | change, outputs=out)
    assert not out.any()


@pytest.mark.parametrize("tokens", [1, 300])
@pytest.mark.parametrize("width", [128, 4096])
def test_an_expert_overflows_only_if_its_weighted_output_does(width, tokens, format):
    """Each output is 98304, which FP16 cannot hold, and each token has a weight of its own."""
    if format.weights != "int4":
        pytest.skip("only INT4 runs in FP16")

    def constant(n, k, value, **keywords):
        words = torch.full((1, n, k // 8), 0x99999999 - 2**32, dtype=torch.int32, device="cuda")  # all 1
        scale = torch.full((1, n, k // format.group_size), value, dtype=format.dtype, device="cuda")
        zeros = [torch.full_like(scale, 8, dtype=torch.uint8)] if format.zero_points else []
        return format.pack((words, scale, *zeros), **keywords)

    w13, w2 = constant(2 * width, 128, 0.25, gated=True), constant(128, width, 96 / width)
    x = torch.ones(tokens, 128, dtype=format.dtype, device="cuda")
    weights = 0.25 / 2 ** (torch.arange(tokens, device="cuda")[:, None] % 5)
    out = chord.moe(x, w13, w2, torch.zeros_like(weights, dtype=torch.int32), weights)
    assert torch.equal(out.float(), 98304 * weights.expand(-1, 128))
