"""The operators against PyTorch, over seeded random shapes, layouts, hints, streams and threads."""

import contextlib
import dataclasses
import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch

import chord_kernels as chord
import reference

pytestmark = pytest.mark.gpu

THREADS, CALLS = 4, 11
PER_THREAD_STREAM = 2


class Weights:
    def __init__(self, draw, format):
        self.experts = draw.choice([1, 2, 3, 5, 8, 17, 48])
        self.fp8, self.dtype = format.fp8, format.dtype
        if (format.weights, format.group_size) == ("int4", 32):
            format = dataclasses.replace(format, group_size=draw.choice([32, 64, 128]))
        self.format, group = format, format.k_from(32)
        self.hidden, self.width = (group * draw.randint(1, most // group) for most in (2560, 640))
        shapes = (
            (2 * self.width, self.hidden),
            (self.hidden, self.width),
            (8 * draw.randint(1, 100), self.hidden),
        )
        self.sources = [format.source(self.experts, *shape, draw.getrandbits(32)) for shape in shapes]
        self.packed = [format.pack(source, gated=i == 0) for i, source in enumerate(self.sources)]


def draw_case(draw, weights):
    """Gives a call, the output that it should give, and how to compare the two."""
    experts, tokens = weights.experts, int(2 ** draw.uniform(0, 12.3))
    top_k, layout = draw.randint(1, 8), draw.choice(["indexed", "m_indices", "offsets", "masked", "moe"])
    if layout != "indexed":
        tokens = min(tokens, 600)
    ids = torch.randint(-draw.choice([0, 1, experts]), experts, (tokens, top_k), device="cuda").clamp(min=-1)
    hints = [None, 0, -5, 1, draw.randint(1, tokens * top_k), 10**12]
    options = {"batch_invariant": draw.random() < 0.2, "sm_limit": draw.choice([0, 0, 1, 7, 64, 500])}
    options["expected_m" if layout == "masked" else "expected_rows"] = draw.choice(hints)

    def rows(count):
        """As a call takes them, and their values."""
        x = torch.randn(count, weights.hidden, device="cuda").to(weights.dtype)
        if weights.fp8 and layout != "moe":
            x, options["x_scale"] = weights.format.quantised(x)
        return x, reference.values_of(x, options.get("x_scale"))

    if layout == "moe":
        (x, _), shares = (
            rows(tokens),
            torch.rand(tokens, top_k, device="cuda").to(draw.choice([torch.float32, torch.bfloat16])),
        )
        expert_map = torch.randperm(2 * experts, device="cuda").sub(experts).clamp(min=-1)
        chosen = torch.randint(2 * experts, ids.shape, device="cuda")
        want = reference.moe(x, *weights.sources[:2], expert_map[chosen], shares.float(), weights.fp8)
        routes = (chosen, shares, expert_map) if draw.random() < 0.5 else (expert_map[chosen].int(), shares)
        check = partial(reference.assert_close, tolerance=2**-4)
        if weights.fp8:
            check = partial(reference.assert_rows_close, tolerance=2**-3)
        return lambda out: chord.moe(x, *weights.packed[:2], *routes, outputs=out, **options), want, check

    weight, source = weights.packed[2], weights.sources[2]
    check = partial(reference.assert_close, tolerance=2**-6 if weights.fp8 else 2**-7)
    if layout == "indexed":
        (x, values), given = rows(tokens), draw.choice([None, None, 8 * draw.randint(1, 32)])
        routing = reference.align(ids, experts, given or chord.indexed_block_m(weight, tokens, top_k))
        want = reference.gemm(values.repeat_interleave(top_k, 0), *source, ids.flatten())
        return (
            lambda out: chord.indexed(x, weight, *routing, top_k, block_m=given, outputs=out, **options),
            want,
            check,
        )
    keys, _, offsets = reference.sort_routes(ids, experts)
    if layout == "masked":
        counts = offsets.diff().int().clamp(max=200)
        max_m = int(counts.max()) + draw.randint(1, 9)
        (x, values), row = rows(experts * max_m), torch.arange(experts * max_m, device="cuda")
        want = reference.gemm(
            values, *source, torch.where(row % max_m < counts[row // max_m], row // max_m, -1)
        )
        return lambda out: chord.masked(x, weight, counts, outputs=out, **options), want, check
    (x, values), labels = rows(len(keys)), torch.where(keys < experts, keys, -1).int()
    options[layout] = labels if layout == "m_indices" else offsets.to(draw.choice([torch.int32, torch.int64]))
    return (
        lambda out: chord.contiguous(x, weight, outputs=out, **options),
        reference.gemm(values, *source, labels),
        check,
    )


def test_random_calls_match_pytorch(format):
    draw, checked, least = random.Random(20261226), 0, 2200 if format.name == "int4" else 300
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

    while checked < least:
        weights = Weights(draw, format)
        cases = [[draw_case(draw, weights) for _ in range(CALLS)] for _ in range(THREADS)]
        outs = [[torch.zeros_like(want) for _, want, _ in own] for own in cases]
        torch.cuda.synchronize()
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(work, draw.choices(streams, k=THREADS), cases, outs))
        for own, results in zip(cases, outs, strict=True):
            for (_, want, check), out in zip(own, results, strict=True):
                check(out, want)
                checked += 1
