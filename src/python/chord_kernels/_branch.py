"""A second branch in a CUDA graph."""

import contextlib
import functools
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from chord_kernels import _native


@contextlib.contextmanager
def beside(device: torch.device, work: Callable[[], Tensor]) -> Iterator[Tensor]:
    """Gives the result of `work`, which a graph computes beside the body. Read it only after the body.

    Outside a capture the two run in turn. The GPU then waits for the host, which a second stream would slow.
    """
    with torch.cuda.device(device):
        if not torch.cuda.is_current_stream_capturing():
            yield work()
            return
        main = torch.cuda.current_stream()
        side = _side_of(main)
        side.wait_stream(main)
        try:
            with torch.cuda.stream(side):
                result = work()
            yield result
        finally:
            main.wait_stream(side)


@functools.cache
def _side_of(main: torch.cuda.Stream) -> torch.cuda.Stream:
    """PyTorch's pool repeats its streams, so one of those might be `main`, or be in use elsewhere."""
    return torch.cuda.ExternalStream(_native.new_stream(), main.device)  # type: ignore[no-untyped-call]
