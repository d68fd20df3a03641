"""A hint, a stream, a thread, a graph or an aliased buffer gives the right result, or raises."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import chord_kernels as chord
import reference

pytestmark = pytest.mark.gpu

PER_THREAD_STREAM = 2  # cudaStreamPerThread


class Gemm:
    """Few rows and a long K, so that CTAs split units and meet in the counters."""

    def __init__(self, format, experts=13, n=4096, k=4096, rows=48):
        torch.manual_seed(0)
        self.format, self.source = format, format.source(experts, n, k)
        self.weight, self.scales = format.pack(self.source), format.row_scales(rows)
        self.experts = torch.randint(experts, (rows,), device="cuda").sort().values
        self.offsets = reference.sort_routes(self.experts, experts)[2]

    def rows(self):
        return self.format.rows(len(self.experts), self.weight.k)

    def __call__(self, x, **options):
        return chord.contiguous(x, self.weight, offsets=self.offsets, x_scale=self.scales, **options)


class Layer:
    def __init__(self, format, experts=29, hidden=2048, width=1024, rows=20):
        torch.manual_seed(0)
        self.dtype = format.dtype
        self.weight = format.pack(format.source(experts, 2 * width, hidden), gated=True)
        self.down = format.pack(format.source(experts, hidden, width))
        weights, self.ids = torch.rand(rows, experts, device="cuda").topk(4)
        self.weights = weights.bfloat16()  # which the call copies to FP32

    def rows(self):
        return torch.randn(len(self.ids), self.weight.k, device="cuda").to(self.dtype)

    def __call__(self, x, **options):
        return chord.moe(x, self.weight, self.down, self.ids, self.weights, **options)


def test_no_hint_changes_the_block_size_that_indexed_assumes(format):
    gemm, tokens, top_k = Gemm(format, 48, 64, 128), 4096, 8
    ids = torch.randint(48, (tokens, top_k), device="cuda")
    x, scales = format.rows(tokens, 128), format.row_scales(tokens)
    routing = reference.align(ids, 48, chord.indexed_block_m(gemm.weight, tokens, top_k))
    out = torch.zeros(tokens * top_k, 64, dtype=format.dtype, device="cuda")
    chord.indexed(x, gemm.weight, *routing, top_k, expected_rows=4096, outputs=out, x_scale=scales)
    format.check_gemm(out, format.gemm(x, gemm.source, ids.flatten()))


@pytest.mark.parametrize("kind", [Gemm, Layer])
def test_threads_on_their_own_default_streams_share_nothing(kind, format):
    call, threads = kind(format), 4
    inputs = [call.rows() for _ in range(threads)]
    alone = [call(x, sm_limit=32) for x in inputs]
    outputs = [[torch.zeros_like(alone[0]) for _ in range(200)] for _ in inputs]
    torch.cuda.synchronize()
    barrier = threading.Barrier(threads)

    def work(x, outs):
        with torch.cuda.stream(stream := torch.cuda.ExternalStream(PER_THREAD_STREAM)):
            barrier.wait()
            torch.cuda._sleep(50_000_000)  # so that all the queues are full before any runs
            for out in outs:
                call(x, outputs=out, sm_limit=32)
            stream.synchronize()

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, inputs, outputs))
    assert (
        sum(not torch.equal(out, want) for want, outs in zip(alone, outputs, strict=True) for out in outs)
        == 0
    )


def test_no_copy_of_an_argument_is_freed_while_the_threads_stream_may_use_it(format):
    layer, stream, was_idle = Layer(format), torch.cuda.ExternalStream(PER_THREAD_STREAM), []

    class Watched(torch.Tensor):
        def __del__(self):
            was_idle.append(stream.query())

    x, expert_map = layer.rows(), torch.arange(29, device="cuda").as_subclass(Watched)
    layer.weights = layer.weights.as_subclass(Watched)
    layer(x, expert_map=expert_map)  # loading a kernel would wait for the stream
    torch.cuda.synchronize()
    was_idle.clear()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(200_000_000)
        layer(x, expert_map=expert_map)
    assert len(was_idle) >= 2
    assert all(was_idle)


@pytest.mark.parametrize("kind", [Gemm, Layer])
def test_graphs_captured_on_one_stream_replay_at_once_on_two(kind, format):
    call = kind(format)
    inputs = [call.rows() for _ in range(2)]
    alone, graphs = [call(x, sm_limit=64) for x in inputs], []
    for x in inputs:
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            graphs.append((graph, [call(x, sm_limit=64) for _ in range(50)]))
    torch.cuda.synchronize()
    for graph, _ in graphs:
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(20_000_000)
            for _ in range(5):
                graph.replay()
    torch.cuda.synchronize()
    for want, (_, outs) in zip(alone, graphs, strict=True):
        assert sum(not torch.equal(out, want) for out in outs) == 0


@pytest.mark.parametrize(("shares_a_pool", "most_mb"), [(True, 100), (False, 2500)])
def test_100_graphs_do_not_cost_100_workspaces_of_50_mb(shares_a_pool, most_mb, format):
    call = Gemm(format)
    x = call.rows()
    want, out, graphs = call(x), call(x), []
    pool = torch.cuda.graph_pool_handle() if shares_a_pool else None
    stream = torch.cuda.Stream()  # the first one makes PyTorch's pool of streams, which is not chord's cost
    torch.cuda.empty_cache()
    before = torch.cuda.mem_get_info()[0]
    with torch.cuda.stream(stream):
        for _ in range(100):
            graphs.append(torch.cuda.CUDAGraph())
            graphs[-1].capture_begin(pool)
            call(x, outputs=out)
            graphs[-1].capture_end()
    cost_mb = (before - torch.cuda.mem_get_info()[0]) / 1e6
    print(f"100 graphs took {cost_mb:.0f} MB")
    assert cost_mb < most_mb
    del graphs[::2]  # their counters serve later calls
    for graph in graphs:
        out.zero_()
        graph.replay()
        with torch.cuda.stream(torch.cuda.Stream()):
            beside = call(x)
        torch.cuda.synchronize()
        assert torch.equal(out, want)
        assert torch.equal(beside, want)


def test_an_output_that_overlaps_an_input_is_refused(format):
    gemm = Gemm(format, 4, 4096, 4096, rows=4000)
    whole = torch.randn(4001, 4096, device="cuda").to(format.dtype)
    before, x = whole.clone(), whole.view(format.row_type).view(-1, 4096)[:4000]
    for out in (whole[:4000], whole[1:]):
        with pytest.raises(ValueError, match="out overlaps x"):
            gemm(x, outputs=out)
    assert torch.equal(whole, before)
    with pytest.raises(ValueError, match=r"out overlaps weights\.data"):
        gemm(
            x,
            outputs=gemm.weight.data.view(-1)[: 2 * 4000 * 4096].view(format.dtype).view(4000, -1),
        )


def test_the_layers_output_may_overlap_x_but_not_its_routes(format):
    layer = Layer(format)
    whole = torch.cat([layer.rows(), layer.rows()])
    want = layer(whole[:20])
    assert torch.equal(layer(whole[:20], outputs=whole[3:23]), want)
    layer.weights = whole.view(-1).view(torch.float32)[:80].view(20, 4)
    with pytest.raises(ValueError, match="out overlaps topk_weights"):
        layer(layer.rows(), outputs=whole[:20])


@pytest.mark.parametrize("kind", [Gemm, Layer])
def test_a_streams_first_call_runs_while_pytorchs_cache_holds_the_free_memory(kind, format):
    call = kind(format)
    x, stream = call.rows(), torch.cuda.Stream(priority=-1)  # from a pool that no other test uses
    want, out, held = call(x), call(x).zero_(), []
    torch.cuda.synchronize()
    for size in (1 << 32, 1 << 28, 1 << 24, 1 << 20):
        with contextlib.suppress(torch.OutOfMemoryError):
            while True:
                held.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
    del held
    try:
        with torch.cuda.stream(stream):
            call(x, outputs=out)
        torch.cuda.synchronize()
    finally:
        torch.cuda.empty_cache()
    assert torch.equal(out, want)


def test_a_map_value_past_32_bits_adds_nothing(format):
    layer = Layer(format)
    x, expert_map = layer.rows(), torch.arange(29, device="cuda")
    expert_map[[1, 2]] = -1
    want = layer(x, expert_map=expert_map)
    expert_map[1], expert_map[2] = 2**32 + 1, -(2**32) + 2
    assert torch.equal(layer(x, expert_map=expert_map), want)


def test_weights_repacked_in_place_reach_a_captured_graph(format):
    gemm = Gemm(format)
    x = gemm.rows()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        out = gemm(x)
    source = format.source(13, 4096, 4096, seed=1)
    format.pack(source, outputs=gemm.weight.data)
    graph.replay()
    format.check_gemm(out, format.gemm(x, source, gemm.experts))
