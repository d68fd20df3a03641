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
def source(format):
    return format.source(E, N, K)


@pytest.fixture(scope="module")
def weight(format, source):
    return format.pack(source)


def problem(layout, format, weight):
    """A function of x that calls the operator, the rows of x, and each output row's expert."""
    torch.manual_seed(0)
    ids = torch.randint(-1, E, (TOKENS, TOP_K), device="cuda")
    keys, _, offsets = reference.sort_routes(ids, E)
    operator, rows, experts = chord.contiguous, len(keys), torch.where(keys < E, keys, -1).int()
    routing, named = ((experts,), {}) if layout == "m_indices" else ((), {"offsets": offsets})
    if layout == "indexed":
        operator, rows, experts = chord.indexed, TOKENS, ids.flatten()
        routing, named = (*reference.align(ids, E, chord.indexed_block_m(weight, TOKENS, TOP_K)), TOP_K), {}
    if layout == "masked":
        counts, row = offsets.diff().int(), torch.arange(E * 32, device="cuda")
        operator, rows = chord.masked, len(row)
        experts = torch.where(row % 32 < counts[row // 32], row // 32, -1)
        routing, named = (counts, 8), {}
    named["x_scale"] = format.row_scales(rows)
    return lambda x, **options: operator(x, weight, *routing, **named, **options), rows, experts


def zeros(format, rows):
    return torch.zeros(rows, N, dtype=format.dtype, device="cuda")


@pytest.mark.parametrize("batch_invariant", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_matches_pytorch_and_leaves_other_rows_alone(layout, batch_invariant, format, source, weight):
    call, rows, experts = problem(layout, format, weight)
    x = format.rows(rows, K)
    out = zeros(format, len(experts))
    assert call(x, outputs=out, batch_invariant=batch_invariant) is out
    format.check_gemm(out, format.gemm(x, source, experts))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_streams_first_call_may_be_captured_and_its_graphs_replayed_in_any_order(
    layout, format, source, weight
):
    call, rows, experts = problem(layout, format, weight)
    x, stream, graphs = format.rows(rows, K), torch.cuda.Stream(), []
    for _ in range(2):
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
            graphs.append((graph, call(x)))
    for graph, out in reversed(graphs):
        x.copy_(format.rows(rows, K))
        graph.replay()
        format.check_gemm(out[experts >= 0], format.gemm(x, source, experts)[experts >= 0])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_call_may_be_a_threads_first_use_of_cuda(layout, format, source, weight):
    call, rows, experts = problem(layout, format, weight)
    x = format.rows(rows, K)
    out = call(x).zero_()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(call, x, outputs=out).result()
    format.check_gemm(out, format.gemm(x, source, experts))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_views_are_used_from_their_own_start(layout, format, source, weight):
    call, rows, experts = problem(layout, format, weight)
    x = format.rows(rows + 3, K)[3:]
    whole = zeros(format, len(experts) + 2)
    call(x, outputs=whole[2:])
    format.check_gemm(whole[2:], format.gemm(x, source, experts))
    assert not whole[:2].any()


def test_masked_takes_three_dimensions(format, weight):
    x, counts = format.rows(E * 8, K), torch.full((E,), 8, dtype=torch.int32, device="cuda")
    scales = format.row_scales(E * 8)
    flat = chord.masked(x, weight, counts, x_scale=scales)
    assert torch.equal(chord.masked(x.view(E, 8, K), weight, counts, x_scale=scales), flat)


def test_concurrent_streams_do_not_share_a_workspace(format, weight):
    call, rows, experts = problem("offsets", format, weight)
    inputs = [format.rows(rows, K) for _ in range(4)]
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
def test_torch_compile_takes_it_in_one_graph(layout, format, weight):
    call, rows, experts = problem(layout, format, weight)
    x = format.rows(rows, K)

    def between_other_work(x):
        return call((x.float() * 2).to(x.dtype)) * 4

    torch.compiler.reset()
    compiled = torch.compile(between_other_work, fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(x)[experts >= 0], between_other_work(x)[experts >= 0])


@pytest.mark.parametrize("group", [32, 128])
def test_codes_and_words_pack_alike_and_take_only_the_packed_size(group):
    words, scale = reference.random_weights(E, N, K, "cuda", group=group)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    packed = chord.pack_w4a16(words, scale, packed=True)
    assert torch.cuda.max_memory_allocated() - before < 1.2 * packed.data.numel()
    grouped = chord.operator.pack_w4a16_grouped(reference.codes_of(words), scale, mode="masked")
    assert torch.equal(packed.data, grouped.data)


def test_bad_weights_are_refused(format, source):
    words, scale, *third = source
    codes = "codes" if format.weights == "int4" else "blocks"
    with pytest.raises(ValueError, match=f"scale is on cpu, but {codes} is on cuda:0"):
        format.pack((words, scale.cpu(), *third))
    nan_bytes = torch.full_like(scale.view(torch.uint8), 255)
    with pytest.raises(ValueError, match="scale"):
        format.pack((words, scale * torch.inf if format.weights == "int4" else nan_bytes, *third))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_bad_argument_is_named_and_nothing_is_launched(layout, format, weight):
    call, rows, experts = problem(layout, format, weight)
    x = format.rows(rows, K)
    out = zeros(format, len(experts))
    misaligned = x.new_empty(x.numel() + 1)[1:].view_as(x)
    for bad_x, bad_out, text in [
        (x.cpu(), out, "x is on cpu, but weight is on cuda:0"),
        (x, out.cpu(), "outputs is on cpu"),
        (misaligned, out, "x .* is not aligned"),
        (x, out[1:], "outputs has shape"),
    ]:
        with pytest.raises(ValueError, match=text):
            call(bad_x, outputs=bad_out)
    assert not out.any()


def test_bad_routing_is_named(format, weight):
    x, ints = format.rows(E * 8, K), torch.zeros(E, dtype=torch.int32, device="cuda")
    scales = format.row_scales(E * 8)
    with pytest.raises(ValueError, match="sorted_ids is on cpu"):
        chord.indexed(x, weight, ints.cpu(), ints, ints[:1], 1, x_scale=scales)
    with pytest.raises(ValueError, match="block_size is 12"):
        chord.indexed(x, weight, ints, ints, ints[:1], 1, block_m=12, x_scale=scales)


def test_the_readmes_example():
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    names = {}
    exec(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1], names)
    weights = (names["codes"][0].int() - 8) * names["scale"][0].repeat_interleave(32, -1)
    reference.assert_close(names["out"][:3], names["x"][:3].float() @ weights.float().T)
