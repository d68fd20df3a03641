"""`moe_block` on a GPU, against FP64 and against `moe_from_logits`."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

import chord_kernels as chord
import reference
from blocks import Block, kernels_of
from chord_kernels import _launch, activations
from each_format import Format
from installed import skip_unless_served

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("tokens", [1, 2, 3, 5, 8, 9, 70])
def test_every_format_matches_fp64(tokens, format):
    block = Block(format, biases=format != Format())
    block.check(block.rows(tokens), scale=2.827, correction_bias=block.bias)


def test_a_few_tokens_take_one_launch_and_more_take_several(format):
    block = Block(format)
    few, more = block.rows(8), block.rows(9)
    assert (len(kernels_of(lambda: block.run(few))) == 1) != format.fp8
    assert len(kernels_of(lambda: block.run(more))) > 4


@pytest.mark.parametrize(
    "shape",
    [
        {"hidden": 32, "width": 32, "shared": 8, "experts": 1, "local": 1, "top_k": 1},
        {"hidden": 7168, "width": 256, "shared": 256, "experts": 384, "local": 24},
        {"hidden": 2880, "width": 1440, "shared": 0, "experts": 33, "local": 5, "top_k": 4},
        {"hidden": 96, "width": 4128, "shared": 4104, "experts": 6, "local": 6, "top_k": 2},
        {"hidden": 12320, "width": 64, "shared": 24, "experts": 1024, "local": 7},
        {"hidden": 256, "width": 64, "shared": 64, "experts": 1023, "local": 1023, "top_k": 16},
        {"hidden": 256, "width": 64, "shared": 64, "experts": 128, "local": 128, "top_k": 32},
        {"hidden": 32768, "width": 32, "shared": 32, "experts": 4, "local": 4, "top_k": 2},
    ],
    ids=lambda shape: "-".join(map(str, shape.values())),
)
def test_any_shape_matches_fp64(shape):
    block = Block(**shape)
    for tokens in (1, 4, 8):
        block.check(block.rows(tokens), scoring="softmax")
        block.check(block.rows(tokens), correction_bias=block.bias, normalize=False)


@pytest.mark.parametrize(
    "activation",
    [activations.silu(0.5, 1.702, 1), activations.situ(0.5, 2), activations.gelu(), activations.relu2()],
    ids=lambda activation: activation.name,
)
def test_the_shared_expert_has_the_activation_of_the_others(activation):
    format = Format("mxfp4")
    skip_unless_served(weights="mxfp4")
    block = Block(format, activation=activation)
    for tokens in (3, 11):
        block.check(block.rows(tokens))


@pytest.mark.parametrize("tokens", [1, 7, 12, 300])
@pytest.mark.parametrize("experts", [8, 127, 256])
def test_a_gate_weighs_the_shared_expert(experts, tokens):
    block = Block(experts=experts)
    block.check(block.rows(tokens), scoring="softmax", shared_gate=block.dense(1, block.hidden))


@pytest.mark.parametrize("scoring", ["sigmoid", "softmax"])
def test_ties_and_nan_logits_give_the_routes_of_the_layer(scoring):
    block = Block(experts=384)
    block.router[:] = block.router[torch.arange(384) % 32]  # all of a lane's experts tie
    block.check(block.rows(8), scoring=scoring)
    block.router[::3, 5] = torch.nan
    block.check(block.rows(8), scoring=scoring)
    block.router[:] = torch.nan
    block.check(block.rows(8), scoring=scoring)


def test_a_padded_token_reaches_no_expert_and_harms_no_other():
    block = Block(shared=0)
    x, padding = block.rows(6), torch.tensor([0, 1, 0, 0, 1, 1], dtype=torch.bool, device="cuda")
    clean = block.check(x, padding=padding)
    assert not clean[padding].any()
    x[padding] = torch.nan
    assert torch.equal(block.run(x, padding=padding)[0], clean)
    assert not block.check(x, padding=torch.ones_like(padding)).any()


@pytest.mark.parametrize("shared", [0, 72])
def test_routes_that_are_all_remote_add_nothing(shared):
    block = Block(shared=shared)
    block.map.fill_(-1)
    assert block.check(block.rows(4)).any() == (shared > 0)


@pytest.mark.parametrize("sm_limit", [1, 7, 100])
def test_fewer_sms_give_the_same_result(sm_limit):
    block = Block()
    block.check(block.rows(2), sm_limit=sm_limit)


def test_the_output_may_replace_x():
    block = Block()
    for tokens in (4, 10, 300):
        x = block.rows(tokens)
        wanted = block.run(x)[0]
        assert torch.equal(block.run(x, outputs=x)[0], wanted)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_an_engine_may_give_the_logits_and_take_the_shared_output_apart(dtype):
    block = Block()
    x, logits = block.rows(5), torch.randn(5, len(block.router), device="cuda").to(dtype)
    out, shared_out = torch.empty_like(x), torch.empty_like(x)
    assert _launch.block_in_one_launch(
        out, None, None, shared_out, x, block.w13._fields, block.w2._fields, logits, True, False,
        block.top_k, block.map, None, None, 1.0, False, True, *block.shared, None, True, 0,
    )  # fmt: skip
    reference.assert_close(out, block.routed(x, *reference.route(logits, block.top_k)), 2**-6)
    reference.assert_close(shared_out, block.shared_output(x), 2**-6)


def test_an_engine_may_round_the_logits():
    block = Block(shared=0)
    x = block.rows(8)
    ids, weights = torch.zeros(8, 8, dtype=torch.int32, device="cuda"), torch.zeros(8, 8, device="cuda")
    assert _launch.block_in_one_launch(
        torch.empty_like(x), ids, weights, None, x, block.w13._fields, block.w2._fields, block.router, False,
        True, 8, block.map, None, None, 1.0, True, True, None, None, None, True, 0,
    )  # fmt: skip
    wanted = reference.route(block.logits(x).bfloat16(), 8, softmax=True)
    assert torch.equal(ids, wanted[0])
    torch.testing.assert_close(weights, wanted[1], rtol=1e-5, atol=0)


def test_a_compiled_function_serves_every_batch():
    block = Block()
    compiled = torch.compile(lambda x: block.run(x)[0], fullgraph=True, dynamic=True, backend="aot_eager")
    for tokens in (2, 20):
        x = block.rows(tokens)
        assert torch.equal(compiled(x), block.run(x)[0])


def test_graphs_replay_on_several_streams_at_once():
    block = Block()
    inputs, streams = [block.rows(tokens) for tokens in (1, 4, 8)], [torch.cuda.Stream() for _ in range(3)]
    wanted, graphs, outputs = [block.run(x)[0] for x in inputs], [], []
    for x in inputs:
        graphs.append(torch.cuda.CUDAGraph())
        with torch.cuda.graph(graphs[-1]):
            outputs.append(torch.stack([block.run(x)[0] for _ in range(10)]))
    for _ in range(100):
        for graph, stream in zip(graphs, streams, strict=True):
            with torch.cuda.stream(stream):
                graph.replay()
    torch.cuda.synchronize()
    assert all((found == one).all() for found, one in zip(outputs, wanted, strict=True))


def test_graphs_of_several_launches_give_the_eager_bits_on_several_streams_at_once():
    block, runs = Block(hidden=7168, shared=512), []
    gate = block.dense(1, block.hidden)

    def chain(x):
        """Each call overwrites the rows that its shared expert reads."""
        x = x.clone()
        for _ in range(3):
            block.run(x, shared_gate=gate, outputs=x)
        return x

    for tokens in (9, 16, 256, 257):
        x, graph, stream = block.rows(tokens), torch.cuda.CUDAGraph(), torch.cuda.Stream()
        wanted, differences = chain(x), torch.zeros((), dtype=torch.int64, device="cuda")
        with torch.cuda.graph(graph):  # all are captured on one stream
            differences += (chain(x) != wanted).any()
        runs.append((graph, stream, differences, x, wanted))
    for _ in range(100):
        for graph, stream, *_ in runs:
            with torch.cuda.stream(stream):
                graph.replay()
    torch.cuda.synchronize()
    assert [differences.item() for _, _, differences, *_ in runs] == [0] * len(runs)


def test_several_launches_are_captured_with_no_warm_up():
    program = """
import blocks, torch
block, graph = blocks.Block(), torch.cuda.CUDAGraph()
x, gate = block.rows(20), block.dense(1, block.hidden)
with torch.cuda.graph(graph):
    out = block.run(x, shared_gate=gate)[0]
graph.replay()
assert torch.equal(out, block.check(x, shared_gate=gate))
"""
    subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parent, check=True)


def test_an_empty_batch_and_an_empty_shared_expert_add_nothing():
    block = Block()
    assert block.run(block.rows(0))[0].shape == (0, block.hidden)
    empty = block.shared[0][:0], block.shared[1][:, :0].contiguous()
    for tokens in (2, 20):
        x = block.rows(tokens)
        assert torch.equal(block.run(x, shared=empty)[0], block.run(x, shared=None)[0])


def test_it_finishes_with_the_same_bits_beside_streams_that_fill_the_gpu():
    assert Block().differences_under_load(10_000) == 0


def test_it_finishes_with_the_same_bits_beside_a_second_process():
    program = "import blocks\nb = blocks.Block()\nwhile not b.differences_under_load(100): print(flush=True)"
    with subprocess.Popen(
        [sys.executable, "-c", program], cwd=Path(__file__).parent, stdout=subprocess.PIPE
    ) as other:
        try:
            assert other.stdout.readline()
            assert Block().differences_under_load(10_000) == 0
            assert other.poll() is None
        finally:
            other.kill()


@pytest.mark.parametrize("tokens", [2, 20])
def test_bad_arguments_are_named_whichever_way_it_would_run(tokens):
    block = Block()
    x, (gate_up, down) = block.rows(tokens), block.shared
    for options, error, message in [
        ({"shared": (gate_up[1:], down)}, ValueError, "the shared gate_up"),
        ({"shared": (gate_up, down.float())}, (TypeError, ValueError), "the shared down"),
        ({"shared": gate_up}, TypeError, "a pair of tensors"),
        ({"shared": (gate_up[:8], down[:, :4].contiguous())}, ValueError, "shared_width"),
        ({"shared": None, "shared_gate": x[0]}, ValueError, "shared_gate_up is null"),
    ]:
        with pytest.raises(error, match=message):
            block.run(x, **options)
    with pytest.raises(ValueError, match="router"):
        chord.moe_block(x, block.w13, block.w2, block.router[1:], 8, block.map)
