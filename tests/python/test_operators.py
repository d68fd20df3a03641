"""The Python API on a GPU."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import chord_kernels as chord
import reference

pytestmark = pytest.mark.gpu

E, N, K, TOKENS, TOP_K = 6, 520, 2176, 24, 2
LAYOUTS = ["indexed", "m_indices", "offsets", "masked"]


@pytest.fixture(scope="module")
def source():
    return reference.random_weights(E, N, K, "cuda")


@pytest.fixture(scope="module")
def weight(source):
    return chord.pack_w4a16(*source, packed=True)


def problem(layout, weight, seed=0):
    """A function of x that calls the operator, the rows of x, and each output row's expert."""
    torch.manual_seed(seed)
    ids = torch.randint(-1, E, (TOKENS, TOP_K), device="cuda")
    if layout == "indexed":
        routing = reference.align(ids, E, chord.indexed_block_m(weight, TOKENS, TOP_K))
        return (
            lambda x, **options: chord.indexed(x, weight, *routing, TOP_K, **options),
            TOKENS,
            ids.flatten(),
        )
    keys, _, offsets = reference.sort_routes(ids, E)
    experts = torch.where(keys < E, keys, -1).int()
    if layout == "m_indices":
        return lambda x, **options: chord.contiguous(x, weight, experts, **options), len(experts), experts
    if layout == "offsets":
        return (
            lambda x, **options: chord.contiguous(x, weight, offsets=offsets, **options),
            len(experts),
            experts,
        )
    counts, rows = offsets.diff().int(), torch.arange(E * 32, device="cuda")
    experts = torch.where(rows % 32 < counts[rows // 32], rows // 32, -1)
    return lambda x, **options: chord.masked(x, weight, counts, 8, **options), E * 32, experts


def activations(rows):
    return torch.randn(rows, K, device="cuda").bfloat16()


def expected(x, source, experts):
    return reference.gemm(x.repeat_interleave(len(experts) // len(x), 0), *source, experts)


@pytest.mark.parametrize("batch_invariant", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_matches_pytorch_and_leaves_other_rows_alone(layout, batch_invariant, source, weight):
    call, rows, experts = problem(layout, weight)
    x = activations(rows)
    out = x.new_zeros(len(experts), N)
    assert call(x, outputs=out, batch_invariant=batch_invariant) is out
    reference.assert_close(out, expected(x, source, experts))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_streams_first_call_may_be_captured_and_its_graphs_replayed_in_any_order(layout, source, weight):
    call, rows, experts = problem(layout, weight)
    x, stream, graphs = activations(rows), torch.cuda.Stream(), []
    for _ in range(2):
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
            graphs.append((graph, call(x)))
    for graph, out in reversed(graphs):
        x.copy_(activations(rows))
        graph.replay()
        reference.assert_close(out[experts >= 0], expected(x, source, experts)[experts >= 0])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_call_may_be_a_threads_first_use_of_cuda(layout, source, weight):
    call, rows, experts = problem(layout, weight)
    x = activations(rows)
    out = call(x).zero_()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(call, x, outputs=out).result()
    reference.assert_close(out, expected(x, source, experts))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_views_are_used_from_their_own_start(layout, source, weight):
    call, rows, experts = problem(layout, weight)
    x = activations(rows + 3)[3:]
    whole = x.new_zeros(len(experts) + 2, N)
    call(x, outputs=whole[2:])
    reference.assert_close(whole[2:], expected(x, source, experts))
    assert not whole[:2].any()


def test_masked_takes_three_dimensions(weight):
    x, counts = activations(E * 8), torch.full((E,), 8, dtype=torch.int32, device="cuda")
    assert torch.equal(chord.masked(x.view(E, 8, K), weight, counts), chord.masked(x, weight, counts))


def test_concurrent_streams_do_not_share_a_workspace(weight):
    call, rows, experts = problem("offsets", weight)
    inputs = [activations(rows) for _ in range(4)]
    alone = [call(x)[experts >= 0] for x in inputs]
    torch.cuda.synchronize()
    results = []
    for x in inputs:
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(20_000_000)  # so that all the queues are full before any runs
            results.append([call(x) for _ in range(50)])
    torch.cuda.synchronize()
    for want, outs in zip(alone, results, strict=True):
        assert all(torch.equal(out[experts >= 0], want) for out in outs)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_torch_compile_takes_it_in_one_graph(layout, weight):
    call, rows, experts = problem(layout, weight)
    x = activations(rows)
    torch.compiler.reset()
    compiled = torch.compile(lambda x: call(x * 2) * 4, fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(x)[experts >= 0], (call(x * 2) * 4)[experts >= 0])


@pytest.mark.parametrize("group", [32, 128])
def test_codes_and_words_pack_alike_and_take_only_the_packed_size(group):
    words, scale = reference.random_weights(E, N, K, "cuda", group=group)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    packed = chord.pack_w4a16(words, scale, packed=True)
    assert torch.cuda.max_memory_allocated() - before < 1.2 * packed.data.numel()
    grouped = chord.operator.pack_w4a16_grouped(reference.codes_of(words), scale, mode="masked")
    assert torch.equal(packed.data, grouped.data)


def test_bad_weights_are_refused(source):
    words, scale = source
    with pytest.raises(ValueError, match="scale is on cpu, but codes is on cuda:0"):
        chord.pack_w4a16(words, scale.cpu(), packed=True)
    with pytest.raises(ValueError, match="scale"):
        chord.pack_w4a16(words, scale * torch.inf, packed=True)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_bad_argument_is_named_and_nothing_is_launched(layout, weight):
    call, rows, experts = problem(layout, weight)
    x = activations(rows)
    out = x.new_zeros(len(experts), N)
    misaligned = x.new_zeros(x.numel() + 1)[1:].view_as(x)
    for bad_x, bad_out, text in [
        (x.cpu(), out, "x is on cpu, but weight is on cuda:0"),
        (x, out.cpu(), "outputs is on cpu"),
        (misaligned, out, "x .* is not aligned"),
        (x, out[1:], "outputs has shape"),
    ]:
        with pytest.raises(ValueError, match=text):
            call(bad_x, outputs=bad_out)
    assert not out.any()


def test_bad_routing_is_named(weight):
    x, ints = activations(E * 8), torch.zeros(E, dtype=torch.int32, device="cuda")
    with pytest.raises(ValueError, match="sorted_ids is on cpu"):
        chord.indexed(x, weight, ints.cpu(), ints, ints[:1], 1)
    with pytest.raises(ValueError, match="block_size is 12"):
        chord.indexed(x, weight, ints, ints, ints[:1], 1, block_m=12)


def test_the_row_map_writes_only_the_rows_that_it_is_given():
    def tensor(values, dtype=torch.int32):
        return torch.tensor(values, dtype=dtype, device="cuda")

    x = torch.randn(4, 2 * 2056, device="cuda").bfloat16() * 30
    scatter, valid = tensor([[3, -1], [0, 1], [4, 99], [-1, -1]]), tensor([4], torch.int64)
    for routing, sources in [
        ((None, None, None), [0, 1, 2, 3, -1]),
        ((None, None, valid - 2), [0, 1, -1, -1, -1]),
        ((None, tensor([1, 2]), None), [0, -1, 2, 3, -1]),
        ((scatter, None, valid), [1, 1, -1, 0, -1]),
    ]:
        for activates, rows in [(False, x), (True, reference.silu_mul(x))]:
            out = x.new_zeros(5, rows.shape[1])
            chord._launch.map_rows(out, x, activates, *routing)
            reference.assert_close(out, torch.cat([rows, rows[:1] * 0])[sources], 2**-7 * activates)


def test_the_readmes_example():
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    names = {}
    exec(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1], names)
    weights = (names["codes"][0].int() - 8) * names["scale"][0].repeat_interleave(32, -1)
    reference.assert_close(names["out"][:3], names["x"][:3].float() @ weights.float().T)
