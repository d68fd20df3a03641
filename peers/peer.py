"""What the drivers of `chord bench --compare` share. A driver subclasses Driver, and calls `serve`.

chord starts the driver and sends one JSON request per line on descriptor 3. The weights, the activations
and the output are copied from and to chord's buffers through CUDA IPC, so both libraries see the same bytes
and the same check. The library itself runs on PyTorch's memory, as it does in a server.
"""

import abc
import functools
import itertools
import json
import os
import socket
import statistics
from collections.abc import Callable
from dataclasses import asdict, dataclass
from importlib import metadata
from types import SimpleNamespace
from typing import Any

Message = dict[str, Any]
Routing = dict[str, list[int]]

CHANNEL_DESCRIPTOR = 3
MOST_FLUSHES = 16
ROW_TYPES = {"bf16": "bfloat16", "fp16": "float16", "fp8": "float8_e4m3fn"}
FP4_SCALE_TYPES = {"mxfp4": "float8_e8m0fnu", "nvfp4": "float8_e4m3fn"}


@dataclass(frozen=True)
class Call:
    """One projection of a batch."""

    layout: str
    weights: str  # with the next two, the format
    activations: str
    group: int  # weights that share a scale
    experts: int  # local
    n: int
    k: int
    rows_per_input: int  # rows of the output that read each row of x
    tokens: int
    top_k: int
    total_experts: int
    expected_rows: int  # local, as an engine would estimate them
    local_rows: int
    output_rows: int

    @property
    def shape(self) -> tuple[str, str, str, int, int, int, int]:
        return self.layout, self.weights, self.activations, self.group, self.experts, self.n, self.k

    @property
    def output_type(self) -> str:
        """Its name in PyTorch, as for the next."""
        return "float16" if self.activations == "fp16" else "bfloat16"

    @property
    def scale_type(self) -> str:
        return FP4_SCALE_TYPES.get(self.weights, self.output_type)


def grouped_rows(call: Call, bounds: list[int]) -> list[range]:
    """Each expert's rows, in the masked or the contiguous layout."""
    if call.layout == "masked":
        starts = range(0, call.output_rows, call.output_rows // call.experts)
        return [range(start, start + count) for start, count in zip(starts, bounds, strict=True)]
    return [range(*pair) for pair in itertools.pairwise(bounds)]


@dataclass(frozen=True)
class Weights:
    words: Any  # int32 [experts, n, k / 8]
    scales: Any  # [experts, n, k / group]
    global_scale: Any  # FP32 [experts] for NVFP4, and otherwise None
    zeros: Any  # uint8, shaped as the scales; or None


@dataclass(frozen=True)
class Rows:
    values: Any
    scales: Any  # FP32 [rows] for FP8, and otherwise None


@dataclass(frozen=True)
class Choice:
    """One way for a library to run a call."""

    name: str
    block: int  # of the aligned routing that it needs
    hint: int  # the row count that it follows from
    settings: str = ""


class Driver(abc.ABC):
    package: str

    def __init__(self) -> None:
        self._version = metadata.version(self.package)
        os.environ["CHORD_DISABLE"] = "1"
        import torch
        from cuda.bindings import runtime

        self.torch, self._cuda = torch, runtime
        self._mapped: list[int] = []
        self._events: list[Any] = []

    @abc.abstractmethod
    def adopt(self, call: Call, weights: Weights) -> None:
        """Takes a copy of the weights."""

    @abc.abstractmethod
    def choices(self, call: Call) -> list[Choice]:
        """For the weights that it has adopted. chord times the fastest."""

    @abc.abstractmethod
    def bind(self, call: Call, choice: Choice, x: Rows, out: Any, routing: Routing) -> Callable[[], object]:
        """A function that launches the GEMM, and does as little else as it can."""

    def compile(self, calls: list[Call]) -> None:  # noqa: B027 (most libraries come compiled)
        """Builds the kernels of a whole run, before anything is timed."""

    def deliver(self, out: Any) -> None:  # noqa: B027 (most write there themselves)
        """Puts the result of the bound function into `out`, for the check."""

    # Each public method below answers the request of its name.

    def version(self) -> str:
        return self._version

    def prepare(self, calls: list[Message]) -> None:
        self.compile([Call(**fields) for fields in calls])

    def load(self, call: Message, buffers: Message) -> list[Message]:
        torch = self.torch
        self._loaded = loaded = Call(**call)

        def mapped(name: str, dtype: str, *shape: int) -> Any:
            if name not in buffers:
                return None
            return self._map(**buffers[name]).view(getattr(torch, dtype)).view(shape)

        channels = loaded.experts, loaded.n, -1
        global_scale = mapped("global_scale", "float32", loaded.experts, -1)  # the same for all channels
        weights = Weights(
            mapped("words", "int32", *channels),
            mapped("scales", loaded.scale_type, *channels),
            None if global_scale is None else global_scale[:, 0].contiguous(),
            mapped("zeros", "uint8", *channels),
        )
        self.adopt(loaded, weights)
        x, x_scale = (
            mapped("x", ROW_TYPES[loaded.activations], -1, loaded.k),
            mapped("x_scale", "float32", -1),
        )
        self._x = Rows(x.clone(), None if x_scale is None else x_scale.clone())
        self._checked_out = mapped("out", loaded.output_type, -1, loaded.n)
        return [asdict(choice) for choice in self.choices(loaded)]

    def run(self, choice: Message, routing: Routing) -> None:
        """Makes one call, and keeps it for `time`."""
        out = self._checked_out.clone()
        self._call = self.bind(self._loaded, Choice(**choice), self._x, out, routing)
        self._call()
        self.deliver(out)
        self._checked_out.copy_(out)
        self.torch.cuda.synchronize()

    def time(self, laps: int, flush_bytes: int) -> float:
        """The mean time of a call in microseconds, as src/tuner/gpu/timer.cpp takes it.

        A sample counts only if the call was queued before the GPU reached its first event, so Python's
        launch cost is never part of it. Where Python is too slow for that, longer flushes give it time.
        """
        flush = self.torch.empty(flush_bytes, dtype=self.torch.uint8, device="cuda")
        flushes = 1
        while flushes <= MOST_FLUSHES:
            samples = self._sample(laps, flush.data_ptr(), flush_bytes, flushes)
            if 2 * len(samples) >= laps:
                return statistics.fmean(samples)
            flushes *= 2
        raise RuntimeError("Python could not queue the calls ahead of the GPU")

    def release(self) -> None:
        """chord may free its buffers after this."""
        self.torch.cuda.synchronize()
        while self._mapped:
            self._checked(self._cuda.cudaIpcCloseMemHandle, self._mapped.pop())

    def _sample(self, laps: int, flush: int, flush_bytes: int, flushes: int) -> list[float]:
        cuda, checked = self._cuda, self._checked
        while len(self._events) < 2 * laps:
            self._events.append(checked(cuda.cudaEventCreate))
        punctual = []
        for lap in range(laps):
            start, end = self._events[2 * lap : 2 * lap + 2]
            for _ in range(flushes):
                checked(cuda.cudaMemsetAsync, flush, 0, flush_bytes, 0)
            checked(cuda.cudaEventRecord, start, 0)
            self._call()
            checked(cuda.cudaEventRecord, end, 0)
            if cuda.cudaEventQuery(start)[0] == cuda.cudaError_t.cudaErrorNotReady:
                punctual.append((start, end))
        checked(cuda.cudaDeviceSynchronize)
        return [1000 * checked(cuda.cudaEventElapsedTime, *events) for events in punctual]

    def _map(self, handle: list[int], offset: int, size: int) -> Any:
        exported = self._cuda.cudaIpcMemHandle_t()
        exported.reserved = bytes(handle)
        flags = self._cuda.cudaIpcMemLazyEnablePeerAccess
        self._mapped.append(int(self._checked(self._cuda.cudaIpcOpenMemHandle, exported, flags)))
        array = {"shape": (size,), "typestr": "|u1", "data": (self._mapped[-1] + offset, False), "version": 2}
        return self.torch.as_tensor(SimpleNamespace(__cuda_array_interface__=array), device="cuda")

    @staticmethod
    def _checked(function: Callable[..., Any], *arguments: Any) -> Any:
        status, *results = function(*arguments)
        if status != 0:
            raise RuntimeError(f"{function.__name__} failed with {status!r}")
        return results[0] if results else None


def serve(kind: Callable[[], Driver]) -> None:
    driver = functools.cache(kind)
    with socket.socket(fileno=CHANNEL_DESCRIPTOR) as channel, channel.makefile(encoding="utf-8") as requests:
        for line in requests:
            arguments = json.loads(line)
            try:
                reply = {"result": getattr(driver(), arguments.pop("request"))(**arguments)}
            except Exception as error:
                reply = {"error": f"{type(error).__name__}: {error}"}
            channel.sendall(json.dumps(reply).encode() + b"\n")
