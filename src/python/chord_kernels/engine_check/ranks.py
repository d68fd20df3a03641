"""The ranks of one vLLM deployment, each an engine's process, as torchrun would start them."""

import socket
from collections.abc import Callable
from concurrent import futures
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from chord_kernels.engine_check.engine import Engine, EngineFailure

Result = TypeVar("Result")

NO_COMPILE = {"compilation_config": {"mode": 0, "cudagraph_mode": "FULL_DECODE_ONLY"}}

# NCCL refuses two ranks on one GPU of one host. Given a host id each, they meet over the loopback interface.
_ON_ONE_GPU = {
    "LOCAL_RANK": "0",
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_IB_DISABLE": "1",
    "NCCL_NET_PLUGIN": "none",
    "VLLM_ALLREDUCE_USE_SYMM_MEM": "0",
    "VLLM_ALLREDUCE_USE_FLASHINFER": "0",
}


@dataclass(frozen=True)
class Sharding:
    """`tp`, `dp` and `ep` have vLLM's meaning."""

    tp: int = 1
    dp: int = 1
    ep: bool = False
    gpus: int = 1

    @property
    def ranks(self) -> int:
        return self.tp * self.dp

    @property
    def shares_a_gpu(self) -> bool:
        return self.ranks > self.gpus

    @property
    def arguments(self) -> dict[str, Any]:
        """Of vLLM's `LLM`."""
        if self.ranks == 1:
            return {}
        sizes = {"tensor_parallel_size": self.tp, "data_parallel_size": self.dp}
        arguments = sizes | {
            "enable_expert_parallel": self.ep,
            "distributed_executor_backend": "external_launcher",
        }
        # The all-reduces that vLLM brings, or fuses when it compiles, need each rank's GPU to run at once.
        return arguments | ({"disable_custom_all_reduce": True} | NO_COMPILE if self.shares_a_gpu else {})

    def variables(self, rank: int, port: int) -> dict[str, str]:
        if self.ranks == 1:
            return {}
        place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": self.ranks, "MASTER_PORT": port}
        variables = {name: str(value) for name, value in place.items()} | {"MASTER_ADDR": "127.0.0.1"}
        return variables | (_ON_ONE_GPU | {"NCCL_HOSTID": f"rank-{rank}"} if self.shares_a_gpu else {})


class Ranks:
    """Every rank runs each function that is submitted. The first writes to `log`, the others beside it."""

    def __init__(self, log: Path, variables: dict[str, str], sharding: Sharding) -> None:
        # The ranks listen only after their imports. Until then this keeps other programs from the port.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind(("127.0.0.1", 0))
        port = self._reservation.getsockname()[1]
        self.log = log
        self._engines = [
            Engine(
                log.with_stem(f"{log.stem}.{rank}") if rank else log,
                variables | sharding.variables(rank, port),
            )
            for rank in range(sharding.ranks)
        ]

    def submit(self, function: Callable[..., Result], *arguments: Any) -> Callable[[float], list[Result]]:
        """Gives a function that waits at most so many seconds for every rank's result."""
        calls = [engine.submit(function, *arguments) for engine in self._engines]

        def wait(seconds: float) -> list[Result]:
            # Once one rank has failed, the others wait for it for ever.
            _, pending = futures.wait(calls, seconds, futures.FIRST_EXCEPTION)
            for call, engine in zip(calls, self._engines, strict=True):
                if call.done() and isinstance(error := call.exception(), EngineFailure | BrokenProcessPool):
                    raise EngineFailure(f"{error}. See {engine.log}") from error
            if pending:
                raise EngineFailure(f"no answer in {seconds:g} s. See {self.log}")
            return [call.result() for call in calls]

        return wait

    def close(self) -> None:
        with futures.ThreadPoolExecutor() as pool:
            list(pool.map(Engine.close, self._engines))
        self._reservation.close()
