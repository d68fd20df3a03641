"""Runs the installed Humming for `chord bench --compare humming`.

chord starts this script and sends one JSON request per line on descriptor 3. The weights, the activations
and the output are copied from and to chord's buffers through CUDA IPC, so both libraries see the same bytes
and the same check. Humming itself runs on PyTorch's memory, as it does in a server.
"""

import functools
import json
import os
import socket
import statistics
from collections.abc import Callable
from importlib import metadata
from types import SimpleNamespace
from typing import Any

Message = dict[str, Any]

CHANNEL_DESCRIPTOR = 3
GEMM_TYPES = {"indexed": "indexed", "contiguous": "grouped_contiguous", "masked": "grouped_masked"}
MOST_FLUSHES = 16


class Driver:
    """Each public method answers the request of its name."""

    def __init__(self) -> None:
        self._version = metadata.version("humming-kernels")
        os.environ["CHORD_DISABLE"] = "1"
        import humming.layer
        import humming.tune
        import torch
        from cuda.bindings import runtime

        self._humming, self._torch, self._cuda = humming, torch, runtime
        self._mapped: list[int] = []
        self._events: list[Any] = []

    def version(self) -> str:
        return self._version

    def load(self, layout: str, experts: int, n: int, k: int, buffers: Message) -> list[Any]:
        """Hands the weights to Humming, and returns its tuning rows."""
        torch = self._torch
        with torch.device("cuda"):
            self._layer = self._humming.layer.HummingLayer(
                shape_n=n,
                shape_k=k,
                num_experts=experts,
                weight_config={"dtype": "uint4", "group_size": 32, "scale_dtype": "bfloat16"},
                input_config={"dtype": "bfloat16", "group_size": 0},
                pad_n_to_multiple=256,
                pad_k_to_multiple=128,
                torch_dtype=torch.bfloat16,
            )
        for parameter, name in ((self._layer.weight, "words"), (self._layer.weight_scale, "scales")):
            parameter.data.copy_(self._map(**buffers[name]).view(parameter.dtype).view(parameter.shape))
        self._layer.transform()
        self._x = self._map(**buffers["x"]).view(torch.bfloat16).view(-1, k).clone()
        self._checked_out = self._map(**buffers["out"]).view(torch.bfloat16).view(-1, n)
        self._gemm_type = GEMM_TYPES[layout]
        config = self._layer.humming_config
        return list(self._humming.tune.get_heuristics_config(layer_config=config, gemm_type=self._gemm_type))

    def run(self, schedule: Message, hint: int, top_k: int, routing: dict[str, list[int]]) -> None:
        """Makes one call, and keeps it for `time`."""
        torch = self._torch
        dtype = torch.int64 if self._gemm_type == "grouped_contiguous" else torch.int32
        out = self._checked_out.clone()
        self._call = functools.partial(
            self._layer,
            inputs=self._x,
            outputs=out,
            top_k=top_k,
            valid_shape_m=hint,
            compute_config=json.dumps({"gemm_type": self._gemm_type}),
            tuning_config=json.dumps(schedule),
            **{name: torch.tensor(values, dtype=dtype, device="cuda") for name, values in routing.items()},
        )
        self._call()
        self._checked_out.copy_(out)
        torch.cuda.synchronize()

    def time(self, laps: int, flush_bytes: int) -> float:
        """The mean time of a call in microseconds, as src/tuner/gpu/timer.cpp takes it.

        A sample counts only if the call was queued before the GPU reached its first event, so Python's
        launch cost is never part of it. Where Python is too slow for that, longer flushes give it time.
        """
        flush = self._torch.empty(flush_bytes, dtype=self._torch.uint8, device="cuda")
        flushes = 1
        while flushes <= MOST_FLUSHES:
            samples = self._sample(laps, flush.data_ptr(), flush_bytes, flushes)
            if 2 * len(samples) >= laps:
                return statistics.fmean(samples)
            flushes *= 2
        raise RuntimeError("Python could not queue Humming's calls ahead of the GPU")

    def release(self) -> None:
        """chord may free its buffers after this."""
        self._torch.cuda.synchronize()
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
        return self._torch.as_tensor(SimpleNamespace(__cuda_array_interface__=array), device="cuda")

    @staticmethod
    def _checked(function: Callable[..., Any], *arguments: Any) -> Any:
        status, *results = function(*arguments)
        if status != 0:
            raise RuntimeError(f"{function.__name__} failed with {status!r}")
        return results[0] if results else None


def main() -> None:
    driver = functools.cache(Driver)
    with socket.socket(fileno=CHANNEL_DESCRIPTOR) as channel, channel.makefile(encoding="utf-8") as requests:
        for line in requests:
            arguments = json.loads(line)
            try:
                reply = {"result": getattr(driver(), arguments.pop("request"))(**arguments)}
            except Exception as error:
                reply = {"error": f"{type(error).__name__}: {error}"}
            channel.sendall(json.dumps(reply).encode() + b"\n")


if __name__ == "__main__":
    main()
