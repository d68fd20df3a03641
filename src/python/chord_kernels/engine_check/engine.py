"""A vLLM engine in a process of its own, which runs the functions that it is sent."""

import multiprocessing
import multiprocessing.connection
import os
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

Result = TypeVar("Result")


class EngineFailure(RuntimeError):
    pass


def _prepare(log: Path, variables: dict[str, str]) -> None:
    # The probes need the model in this process.
    os.environ.update(variables, VLLM_ENABLE_V1_MULTIPROCESSING="0")
    with log.open("w") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)


def _run(function: Callable[..., Result], *arguments: Any) -> Result:
    """vLLM's exceptions do not all survive pickling."""
    try:
        return function(*arguments)
    except Exception as error:
        raise EngineFailure(f"{function.__name__} raised {error!r}") from error


class Engine:
    def __init__(self, log: Path, variables: dict[str, str]) -> None:
        self.log = log
        context = multiprocessing.get_context("spawn")
        self._pool = ProcessPoolExecutor(1, context, initializer=_prepare, initargs=(log, variables))
        self._pid = self._pool.submit(os.getpid)
        self._last: Future[Any] = self._pid

    def submit(self, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
        """Calls run in the order of their submission."""
        self._last = future = self._pool.submit(_run, function, *arguments)
        return future

    def close(self) -> None:
        """An idle engine gets time to clean up. A busy one may be inside a kernel that never ends."""
        pid = None if self._pid.exception() else self._pid.result()
        patience = 10 if self._last.done() else 0
        self._pool.shutdown(wait=False, cancel_futures=True)
        for process in multiprocessing.active_children():
            if process.pid == pid:
                multiprocessing.connection.wait([process.sentinel], patience)
                process.kill()
