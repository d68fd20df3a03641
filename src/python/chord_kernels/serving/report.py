"""The log lines that say who serves a layer."""

import functools
import logging
import os
import sys

from chord_kernels import __version__, _native

_TYPICAL_ROWS = (1, 8, 64, 512, 4096, 32768)


@functools.cache
def _say_once(message: str, level: int = logging.INFO) -> None:
    # vLLM shows only the loggers under its own.
    logging.getLogger("vllm.chord" if "vllm" in sys.modules else "chord_kernels").log(level, message)


def serving(layout: str, *shapes: "_native.Shape", format: str = "int4") -> None:
    name, arch, _ = _native.describe_device()
    sources = set()
    for shape in shapes:
        for rows in _TYPICAL_ROWS:
            card, from_environment = _native.entry_of(layout, shape, rows, format)
            table = (
                os.path.join(os.environ["CHORD_TABLES"], f"{arch}.json")
                if from_environment
                else "the built-in table"
            )
            sources.add(f"{table} ({card})" if card else "the heuristic")
    tables = " and ".join(sorted(sources))
    kind = "fused" if layout == "layer" else layout
    weights = format.removesuffix("-fp8")
    if weights != "int4":
        kind += f" {weights.upper()}"
    rows_in = "" if weights == format else " with FP8 activations"
    _say_once(f"chord {__version__} is serving {kind} MoE layers{rows_in} on the {name}, from {tables}")


def left_to(other: str, reason: str) -> None:
    _say_once(f"chord leaves an MoE layer to {other}: {reason}")


def switched_off(reason: str) -> None:
    _say_once(f"chord {__version__} leaves every layer to vLLM: {reason}", logging.WARNING)


def without_runner(reason: str) -> None:
    _say_once(f"chord {__version__} cannot add its own runner to this SGLang: {reason}", logging.WARNING)


def routing_left(reason: str) -> None:
    _say_once(f"chord leaves the choice of experts to vLLM: {reason}")
