"""The operators against PyTorch, over seeded random shapes, layouts, hints, streams and threads."""

import contextlib
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import chord_kernels as chord
import reference

pytestmark = pytest.mark.gpu

ROUNDS, THREADS, CALLS = 50, 4, 11
PER_THREAD_STREAM = 2


class Weights:
    def __init__(self, draw):
        self.experts = draw.choice([1, 2, 3, 5, 8, 17, 48])
        group = draw.choice([32, 64, 128])
        self.hidden, self.width = (group * draw.randint(1, most // group) for most in (2560, 640))
        shapes = (
            (2 * self.width, self.hidden),
            (self.hidden, self.width),
            (8 * draw.randint(1, 100), self.hidden),
        )
        self.sources = [
            reference.random_weights(self.experts, *s, "cuda", draw.getrandbits(32), group) for s in shapes
        ]
        self.packed = [chord.pack_w4a16(*s, packed=True, gated=i == 0) for i, s in enumerate(self.sources)]


def draw_case(draw, weights):
    """Gives a call, its zeroed output, what that should become, and the tolerance."""
    experts, tokens = weights.experts, int(2 ** draw.uniform(0, 12.3))
    top_k, layout = draw.randint(1, 8), draw.choice(["indexed", "m_indices", "offsets", "masked", "moe"])
    if layout != "indexed":
        tokens = min(tokens, 600)
    ids = torch.randint(-draw.choice([0, 1, experts]), experts, (tokens, top_k), device="cuda").clamp(min=-1)
    hints = [None, 0, -5, 1, draw.randint(1, tokens * top_k), 10**12]
    options = {"batch_invariant": draw.random() < 0.2, "sm_limit": draw.choice([0, 0, 1, 7, 64, 500])}
    options["expected_m" if layout == "masked" else "expected_rows"] = draw.choice(hints)

    def rows(count):
        return torch.randn(count, weights.hidden, device="cuda").bfloat16()

    if layout == "moe":
        x, shares = (
            rows(tokens),
            torch.rand(tokens, top_k, device="cuda").to(draw.choice([torch.float32, torch.bfloat16])),
        )
        expert_map = torch.randperm(2 * experts, device="cuda").sub(experts).clamp(min=-1)
        chosen = torch.randint(2 * experts, ids.shape, device="cuda")
        want = reference.moe(x, *weights.sources[:2], expert_map[chosen], shares.float())
        routes = (chosen, shares, expert_map) if draw.random() < 0.5 else (expert_map[chosen].int(), shares)
        return lambda out: chord.moe(x, *weights.packed[:2], *routes, outputs=out, **options), want, 2**-4

    weight, source = weights.packed[2], weights.sources[2]
    if layout == "indexed":
        x, given = rows(tokens), draw.choice([None, None, 8 * draw.randint(1, 32)])
        routing = reference.align(
            ids, experts, given or chord.indexed_block_m(weight, tokens, top_k, draw.choice(hints))
        )
        want = reference.gemm(x.repeat_interleave(top_k, 0), *source, ids.flatten())
        return (
            lambda out: chord.indexed(x, weight, *routing, top_k, block_m=given, outputs=out, **options),
            want,
            2**-7,
        )
    keys, _, offsets = reference.sort_routes(ids, experts)
    if layout == "masked":
        counts = offsets.diff().int().clamp(max=200)
        max_m = int(counts.max()) + draw.randint(1, 9)
        x, row = rows(experts * max_m), torch.arange(experts * max_m, device="cuda")
        want = reference.gemm(x, *source, torch.where(row % max_m < counts[row // max_m], row // max_m, -1))
        return lambda out: chord.masked(x, weight, counts, outputs=out, **options), want, 2**-7
    x, labels = rows(len(keys)), torch.where(keys < experts, keys, -1).int()
    options[layout] = labels if layout == "m_indices" else offsets.to(draw.choice([torch.int32, torch.int64]))
    return (
        lambda out: chord.contiguous(x, weight, outputs=out, **options),
        reference.gemm(x, *source, labels),
        2**-7,
    )


def test_random_calls_match_pytorch():
    draw, checked = random.Random(20261226), 0
    torch.manual_seed(0)
    shared = torch.cuda.Stream()
    streams = [
        contextlib.nullcontext,
        lambda: torch.cuda.stream(shared),
        lambda: torch.cuda.stream(torch.cuda.Stream()),
        lambda: torch.cuda.stream(torch.cuda.ExternalStream(PER_THREAD_STREAM)),
    ]

    def work(stream, cases, outs):
        with stream():
            torch.cuda._sleep(2_000_000)  # so that the threads' launches meet on the GPU
            for (call, *_), out in zip(cases, outs, strict=True):
                call(out)
            torch.cuda.current_stream().synchronize()

    for _ in range(ROUNDS):
        weights = Weights(draw)
        cases = [[draw_case(draw, weights) for _ in range(CALLS)] for _ in range(THREADS)]
        outs = [[torch.zeros_like(want) for _, want, _ in own] for own in cases]
        torch.cuda.synchronize()
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(work, draw.choices(streams, k=THREADS), cases, outs))
        for own, results in zip(cases, outs, strict=True):
            for (_, want, tolerance), out in zip(own, results, strict=True):
                reference.assert_close(out, want, tolerance)
                checked += 1
    assert checked >= 2000
