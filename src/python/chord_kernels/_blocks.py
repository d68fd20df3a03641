"""The aligner's block size, in a form that torch.compile can trace."""

import bisect
import functools

import torch

from chord_kernels import _native

MOST_ROWS = 1 << 30


@functools.cache
def _search(experts: int) -> tuple[tuple[int, int], ...]:
    block_of = functools.partial(_native.indexed_block_size, experts)
    steps, rows = [], 0
    while rows < MOST_ROWS:
        block = block_of(rows + 1)
        rows = bisect.bisect_right(range(1, MOST_ROWS + 1), block, key=block_of)
        steps.append((rows, block))
    return tuple(steps)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def block_steps(experts: int) -> tuple[tuple[int, int], ...]:
    """The library's choice, as rising pairs of (most rows, block size)."""
    return _search(experts)
